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
  const calls = new Calls({ limiter, urgentLimiter: new FairLimiter() }, "store", () => {});
  calls.start("db", "write", false, task("scheduled"));
  calls.start("db", "write", true, task("requested"));
  await setImmediate();
  expect(ran).toEqual(["requested"]);
  busy.resolve();
  await setImmediate();
  expect(ran).toEqual(["requested"]);
});

test("a call that has failed backs off, but does not hold one of another kind back", async () => {
  const ran: string[] = [];
  const calls = new Calls(
    { limiter: new FairLimiter(), urgentLimiter: new FairLimiter() },
    "store",
    () => {},
  );
  for (const kind of ["stop", "stop", "write"] as const) {
    calls.start("db", kind, true, async () => ran.push(kind) < 0);
    await setImmediate();
  }
  expect(ran).toEqual(["stop", "write"]);
});

test("of many Environments' urgent calls, 16 run at a time", async () => {
  const limiters = { limiter: new FairLimiter(), urgentLimiter: new FairLimiter() };
  let started = 0;
  const hang = () => new Promise<boolean>(() => started++);
  for (let i = 0; i < 200; i++) new Calls(limiters, `pr-${i}`, () => {}).start("db", "write", true, hang);
  await setImmediate();
  expect(started).toBe(16);
});
