/** The tests that unit-guard.test.ts runs in the environment of test/unit. Each title begins with its expected status. */
import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { connect, createServer } from "node:net";
import { Worker } from "node:worker_threads";
import { expect, jest, test } from "@jest/globals";
import { pause } from "../../../shared/runtime/clock.ts";

test("passed: every timer is on the fake clock", async () => {
  const HOUR = 3_600_000;
  const [date, uptime] = [Date.now(), performance.now()];
  const timeout = AbortSignal.timeout(HOUR);
  const waits = [pause(HOUR, new AbortController().signal), pause(2 * HOUR, timeout)];
  await jest.advanceTimersByTimeAsync(HOUR);
  await Promise.all(waits);
  expect([Date.now() - date, performance.now() - uptime, timeout.aborted]).toEqual([HOUR, HOUR, true]);
});

test.each<[string, () => unknown]>([
  ["spawn", () => spawn("true")],
  ["execFileSync", () => execFileSync("true")],
  ["Worker", () => new Worker("", { eval: true })],
  ["listen", () => createServer().listen(0, "127.0.0.1").unref()],
  ["connect", () => connect(`${import.meta.filename}.absent`)],
  ["bind", () => createSocket("udp4").bind(0, "127.0.0.1").unref()],
  ["a real timer", () => (jest.useRealTimers(), setTimeout(() => {}))],
])("failed: %s, although the error is caught", (_, action) => {
  expect(action).toThrow();
});
