import { afterEach, expect, test } from "@jest/globals";
import { httpApp, recordingApp } from "./support/apps.ts";
import { http2Session, raw, send, sendHttp2 } from "./support/clients.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const GET = "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n";

test("once leaving, answers tell clients to close", async () => {
  const rig = await startRig();
  rig.app("app", [await recordingApp()]);
  const client = raw(rig.port, GET);
  await client.sees("app");
  await rig.server.linger({ delay: 0, maxDelay: 0, drainTimeout: 0 });
  client.write(GET);
  expect((await client.closed).match(/200 OK|Connection: close/g)).toEqual([
    "200 OK",
    "200 OK",
    "Connection: close",
  ]);
});

test("a gateway that keeps sending stretches the shutdown delay, but not past its maximum", async () => {
  const rig = await startRig();
  rig.app("app", [await recordingApp()]);
  const began = performance.now();
  let [lastSent, ended] = [began, 0];
  void rig.server
    .linger({ delay: 500, maxDelay: 1500, drainTimeout: 0 })
    .then(() => (ended = performance.now()));
  for (let sent = began; ended === 0; sent = performance.now()) {
    expect((await send(rig.port, "app.test")).status).toBe(200);
    if (ended === 0) lastSent = sent;
  }
  expect(ended).toBeGreaterThanOrEqual(Math.min(lastSent + 500, began + 1500));
});

test("a drain closes idle connections, and finishes and counts open and held requests", async () => {
  const rig = await startRig();
  const waiting: any[] = [];
  const { load } = rig.app("app", [await httpApp((_, response) => waiting.push(response))]);
  const cold = rig.app("cold", []);
  const idle = [raw(rig.port), raw(rig.port, GET.replace("app", "none"))];
  await sendHttp2(http2Session(rig.port), "none.test");
  const answers = Promise.all([
    send(rig.port, "app.test"),
    sendHttp2(http2Session(rig.port), "app.test"),
    send(rig.port, "cold.test"),
  ]);
  await until(() => waiting.length === 2 && cold.load.held === 1);

  const drained = rig.server.drain(new AbortController().signal);
  await expect(send(rig.port, "app.test")).rejects.toMatchObject({ code: "ECONNREFUSED" });
  await Promise.all(idle.map(({ closed }) => closed));
  expect(load.open).toBe(2);
  for (const response of waiting) response.end("done");
  rig.pods("cold", [await recordingApp("woken")]);
  expect((await answers).map(({ body }) => body)).toEqual(["done", "done", "woken"]);
  await drained;
});

test("at the deadline a drain cuts off what is left", async () => {
  const rig = await startRig();
  const { load } = rig.app("app", []);
  const client = raw(rig.port, GET);
  await until(() => load.held === 1);
  await rig.server.drain(AbortSignal.timeout(50));
  await client.closed;
  expect(load.open).toBe(0);
});
