/** @param {string} name A folder of test/. */
const project = (name) => ({
  displayName: name,
  roots: [`<rootDir>/test/${name}`],
  testMatch: ["**/*.test.ts"],
  transform: {},
  extensionsToTreatAsEsm: [".ts"],
  testEnvironment: "node",
});

/** @param {string[]} folders Of test/, whose files share sandboxes. */
const integration = (...folders) => ({
  ...project("integration"),
  roots: folders.map((folder) => `<rootDir>/test/${folder}`),
  globalSetup: "<rootDir>/test/support/global-setup.ts",
  globalTeardown: "<rootDir>/test/support/global-teardown.ts",
});

/** Opt-in: these run KEDA and its HTTP add-on, from the binaries in that folder. */
const peers = process.env.SHARDGATE_PEERS ? [project("e2e/peers")] : [];

/** `all` adds test/e2e/extended. Any other names a suite that runs alone: `package`, `cluster`, `gateways`, `soak`, `faults` or `simulation`. */
const { SHARDGATE_SUITE: suite } = process.env;
const alone = suite && suite !== "all";
const inSandbox = suite === "all" ? integration("e2e/core", "e2e/extended") : integration("e2e/core");

export default {
  testTimeout: 180_000,
  // Tests wait much of the time, so two files at a time fit on two cores.
  maxWorkers: alone ? 1 : 2,
  maxConcurrency: 20,
  testSequencer: "<rootDir>/test/support/sequencer.js",
  projects: alone
    ? [project(["unit", "component", "simulation"].includes(suite) ? suite : `e2e/${suite}`)]
    : [
        project("unit"),
        project("component"),
        project("simulation"),
        ...peers,
        inSandbox,
        project("e2e/faults"),
      ],
};
