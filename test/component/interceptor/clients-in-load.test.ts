/** What the load stream says about who sent a request. */
import { afterEach, expect, jest, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { readLoad } from "./support/load-stream.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

test("a wake-up names its request, and a sample and a later snapshot name the latest that counted", async () => {
  stopClock();
  const rig = await startRig();
  const staticRoutes = [{ rules: [{ paths: [{ value: "/health" }] }], response: {} }];
  rig.app("app", [await recordingApp()], { staticRoutes });
  const { messages } = await readLoad(rig);
  const headers = { "user-agent": "curl/8.5.0", "x-forwarded-for": "198.51.100.1, 203.0.113.7" };
  await send(rig.port, "app.test", { path: "/cart?token=secret", headers });
  await send(rig.port, "app.test", { method: "POST", path: "/pay" });
  await send(rig.port, "app.test", { path: "/health" });
  jest.advanceTimersByTime(3000);
  await until(() => messages.some(({ type }) => type === "sample"));

  const first = { method: "GET", path: "/cart", userAgent: "curl/8.5.0", address: "203.0.113.7" };
  const latest = { method: "POST", path: "/pay", userAgent: "", address: "127.0.0.1" };
  expect(messages.filter(({ key }) => key).map(({ type, client }) => [type, client])).toEqual([
    ["wake", first],
    ["sample", latest],
  ]);
  expect((await readLoad(rig)).messages[1]).toMatchObject({ type: "sample", client: latest });
});

test("a snapshot names the latest request, whether it came after a gap or right behind another", async () => {
  stopClock();
  const rig = await startRig();
  const { load } = rig.app("app", [await recordingApp()]);
  for (const [round, gaps] of [
    [0, 100],
    [100, 0],
    [100, 100],
  ].entries()) {
    for (const [index, gapMs] of gaps.entries()) {
      jest.advanceTimersByTime(gapMs);
      await send(rig.port, "app.test", { path: `/${round}/${index}` });
    }
    expect(load.snapshot().client?.path).toBe(`/${round}/1`);
  }
});

test("a huge head leaves the interceptor as a short, printable line without its query", async () => {
  const rig = await startRig();
  const { load } = rig.app("app", []);
  const stream = await readLoad(rig);
  const headers = {
    "user-agent": '"\u009b'.repeat(10_000),
    "x-forwarded-for": `fe80::1%${"a".repeat(9000)}`,
  };
  const answer = send(rig.port, "app.test", { path: `/${"\\".repeat(20_000)}?secret`, headers });
  await until(() => load.held === 1 && stream.messages.some(({ held }) => held === 1));
  expect(stream.messages.find(({ held }) => held === 1)?.client.userAgent).toMatch(/^("_)+"\.\.\.$/);
  for (const line of stream.text.split("\n")) expect(line).toMatch(/^[ -~]{0,1000}$/);
  expect(stream.text).not.toContain("secret");
  rig.pods("app", [await recordingApp()]);
  await answer;
});
