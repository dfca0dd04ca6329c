import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { ROOT } from "../../../tools/sandbox/layout.ts";

test("a unit test that uses a process, a socket or real time fails, and is sent to test/component", () => {
  const jest = join(ROOT, "node_modules/jest/bin/jest.js");
  const files = [`--roots=${import.meta.dirname}`, "--testMatch=**/violations.ts"];
  const { stdout } = spawnSync(process.execPath, ["--experimental-vm-modules", jest, "--json", ...files], {
    cwd: ROOT,
    env: { ...process.env, SHARDGATE_SUITE: "unit" },
    encoding: "utf8",
  });
  const results: any[] = JSON.parse(stdout).testResults[0].assertionResults;
  expect(results).toHaveLength(8);
  for (const { title, status, failureMessages } of results) {
    expect(title).toMatch(new RegExp(`^${status}:`));
    for (const message of failureMessages) expect(message).toContain("Move this test to test/component");
  }
});
