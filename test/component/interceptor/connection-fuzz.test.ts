import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "@jest/globals";

// The fuzzer runs in a process of its own, so that a proxy that spins or aborts fails this test and not the run.
test("fuzzed connections make progress, give each request one outcome, and agree with Node's server", async () => {
  const fuzzer = join(import.meta.dirname, "../../fuzz/main.ts");
  const { stdout } = await promisify(execFile)(process.execPath, [fuzzer, "--seeds", "3"], {
    timeout: 170_000,
    killSignal: "SIGKILL",
  });
  expect(Object.keys(JSON.parse(stdout))).toEqual(
    expect.arrayContaining(["forwarded", "tunnel", "broken off", "own 400", "own 404", "own 502"]),
  );
});
