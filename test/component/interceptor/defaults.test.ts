/** The add-on's default waits, on a clock that the test moves. */
import { afterEach, beforeEach, expect, jest, test } from "@jest/globals";
import { closedPort, httpApp, recordingApp } from "./support/apps.ts";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

beforeEach(stopClock);

afterEach(async () => {
  jest.useRealTimers();
  await cleanUp();
});

test("a cold app is waited for without end, or for 30 s if there is a fallback", async () => {
  // At this uptime, `now + 30_000 - now` is a little over 30,000.
  jest.advanceTimersByTime(40_000.1);
  const rig = await startRig();
  rig.app("spare", [await recordingApp("spare")]);
  const routes = [
    rig.app("plain", []),
    rig.app("backed", [], { coldStart: { fallback: { service: { name: "spare", port: 80 } } } }),
  ];
  const held = () => routes.map(({ load }) => load.held).join();
  const [plain, backed] = [send(rig.port, "plain.test"), send(rig.port, "backed.test")];
  await until(() => held() === "1,1");
  jest.advanceTimersByTime(29_900);
  expect(held()).toBe("1,1");
  jest.advanceTimersByTime(100);
  expect(held()).toBe("1,0");
  expect((await backed).body).toBe("spare");
  jest.advanceTimersByTime(3_600_000);
  rig.pods("plain", [await recordingApp()]);
  expect((await plain).body).toBe("app");
});

test("an app has 300 s to answer", async () => {
  const rig = await startRig();
  let asked = false;
  const { load } = rig.app("app", [await httpApp(() => (asked = true))]);
  const answer = send(rig.port, "app.test");
  await until(() => asked);
  jest.advanceTimersByTime(299_900);
  expect(load.open).toBe(1);
  jest.advanceTimersByTime(100);
  expect(load.open).toBe(0);
  expect((await answer).status).toBe(504);
});

test("a ready pod that refuses connections for 10 s is waited for", async () => {
  const rig = await startRig();
  const address = await closedPort();
  const { load } = rig.app("app", [address]);
  const answer = send(rig.port, "app.test", { method: "POST", body: "once" });
  await until(() => load.held === 1);
  await jest.advanceTimersByTimeAsync(10_000);
  const app = await recordingApp("app", address);
  await until(() => {
    jest.advanceTimersByTime(10);
    return load.held === 0;
  });
  expect([(await answer).status, app.seen.length]).toEqual([200, 1]);
});
