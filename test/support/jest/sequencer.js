import { basename } from "node:path";
import jestSequencer from "@jest/test-sequencer";

/** Runs the tests that need no sandbox first, and last the test that judges the audit log of all the others. */
export default class Sequencer extends (jestSequencer.default ?? jestSequencer) {
  sort(tests) {
    const rank = ({ path }) =>
      /\/test\/(unit|component|simulation)\//.test(path)
        ? 0
        : basename(path) === "least-privilege.test.ts"
          ? 2
          : 1;
    return tests.toSorted((a, b) => rank(a) - rank(b) || a.path.localeCompare(b.path));
  }
}
