import jestSequencer from "@jest/test-sequencer";

/**
 * A file runs at the first pattern that it matches. The tests that need no sandbox come first, so that most failures show
 * early. The longest of the others come next, so that no worker is left with a long file at the end of the run.
 */
const ORDER = [
  /\/test\/unit\//,
  /\/test\/simulation\//,
  /\/test\/component\//,
  /\/(handover|faults)\.test\.ts$/,
  /\/(pool|scaling-writers)\.test\.ts$/,
  /\/(compact|controller|interceptor|splits)\.test\.ts$/,
  /\/e2e\/extended\/(?!least-privilege)/,
  /\/(children|scaling-load|late-dependencies|older-gateway-api)\.test\.ts$/,
  // least-privilege.test.ts judges the audit log of all the other files, so it alone matches nothing and runs last.
  /(?<!least-privilege)\.test\.ts$/,
];

function rank({ path }) {
  const index = ORDER.findIndex((pattern) => pattern.test(path));
  return index < 0 ? ORDER.length : index;
}

export default class Sequencer extends (jestSequencer.default ?? jestSequencer) {
  sort(tests) {
    return tests.toSorted((a, b) => rank(a) - rank(b) || a.path.localeCompare(b.path));
  }
}
