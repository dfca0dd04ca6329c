import { setImmediate } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { Calls } from "../../../services/scaler/targets/calls.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";

test("an urgent call does not wait for a full limiter, and the call that it replaces never runs", async () => {
  const limiter = new FairLimiter();
  const busy = Promise.withResolvers<void>();
  for (let i = 0; i < 16; i++) void limiter.run(`other-${i}`, () => busy.promise);
  const ran: string[] = [];
  const task = (name: string) => async () => ran.push(name) > 0;
  const calls = new Calls(limiter, "store", () => {});
  calls.start("db", "write", false, task("scheduled"));
  calls.start("db", "write", true, task("requested"));
  expect(ran).toEqual(["requested"]);
  busy.resolve();
  await setImmediate();
  expect(ran).toEqual(["requested"]);
});

test("a call that has failed backs off, but does not hold one of another kind back", async () => {
  const ran: string[] = [];
  const calls = new Calls(new FairLimiter(), "store", () => {});
  for (const kind of ["stop", "stop", "write"] as const) {
    calls.start("db", kind, true, async () => ran.push(kind) < 0);
    await setImmediate();
  }
  expect(ran).toEqual(["stop", "write"]);
});
