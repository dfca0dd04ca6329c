const SUPPORT = "<rootDir>/test/support/jest";

/** @param {string} folder Of test/. */
const project = (folder) => ({
  displayName: folder,
  roots: [`<rootDir>/test/${folder}`],
  testMatch: ["**/*.test.ts"],
  transform: {},
  extensionsToTreatAsEsm: [".ts"],
  testEnvironment: `${SUPPORT}/environment.ts`,
});

const unit = {
  ...project("unit"),
  testEnvironment: `${SUPPORT}/unit-environment.ts`,
  fakeTimers: { doNotFake: ["nextTick", "queueMicrotask", "setImmediate"] },
};

/** @param {string[]} folders Of test/e2e, whose files share sandboxes. */
const e2e = (...folders) => ({
  ...project("e2e"),
  roots: folders.map((folder) => `<rootDir>/test/e2e/${folder}`),
  globalSetup: `${SUPPORT}/global-setup.ts`,
  globalTeardown: `${SUPPORT}/global-teardown.ts`,
});

/** These tests run KEDA and its HTTP add-on, from the binaries in the folder that SHARDGATE_PEERS names. */
const peers = process.env.SHARDGATE_PEERS ? [project("e2e/peers")] : [];

const everyRun = [unit, project("component"), project("simulation"), ...peers, project("e2e/faults")];

/** The values of SHARDGATE_SUITE. */
const SUITES = {
  default: { maxWorkers: 2, projects: [...everyRun, e2e("core")] },
  all: { maxWorkers: 2, projects: [...everyRun, e2e("core", "extended")] },
  unit: { maxWorkers: 2, projects: [unit], testTimeout: 60_000 },
  component: { maxWorkers: 2, projects: [project("component")] },
  simulation: { maxWorkers: 1, projects: [project("simulation")] },
};

const suite = process.env.SHARDGATE_SUITE || "default";

export default {
  testTimeout: 180_000,
  maxConcurrency: 20,
  // On a busy machine, a worker that has leaked nothing can need more than the default half second to exit.
  workerGracefulExitTimeout: 10_000,
  testSequencer: `${SUPPORT}/sequencer.js`,
  // Any other value names a folder of test/e2e, such as `faults` or `package`, which runs alone.
  ...(SUITES[suite] ?? { maxWorkers: 1, projects: [project(`e2e/${suite}`)] }),
};
