/** An interceptor's open requests and sockets. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { recordingApp, tcpApp } from "../../interceptor/support/apps.ts";
import { raw, send } from "../../interceptor/support/clients.ts";
import { cleanUp, until } from "../../interceptor/support/lifetime.ts";
import { type Rig, startRig } from "../../interceptor/support/rig.ts";
import { many, trial } from "./trial.ts";

const GET = "GET / HTTP/1.1\r\nHost: silent.test\r\n\r\n";

/** One namespace has an app that never answers, and another has one that does. */
async function startApps(rig: Rig) {
  rig.app("modest/other", [await recordingApp()]);
  return rig.app("greedy/silent", [await tcpApp(() => {})]);
}

await trial("Open requests of a namespace", async () => {
  const rig = await startRig({ clients: { maxOpenPerNamespace: 100 } });
  const { load, stats } = await startApps(rig);
  const clients = many(100, () => raw(rig.port, GET));
  await until(() => load.open === 100);
  const { status, headers } = await send(rig.port, "silent.test");
  assert.deepEqual(
    [status, headers["retry-after"], [...stats.refusals!]],
    [503, "5", [["too_many_open", 1]]],
  );
  assert.equal((await send(rig.port, "other.test")).status, 200);

  clients[0]!.socket.destroy();
  await until(() => load.open === 99);
  raw(rig.port, GET);
  await until(() => load.open === 100);
});
await cleanUp();

await trial("Sockets to clients and apps", async () => {
  const rig = await startRig();
  const { memory } = rig.server;
  const files = Number(execFileSync("sh", ["-c", "ulimit -n"], { encoding: "utf8" }));
  // The rig listens on two ports.
  assert.equal(memory.socketLimit, Math.floor(files - Math.max(128, files * 0.05)) - 2);

  // The trial's own clients and apps need descriptors too, so it cannot go up to the real limit.
  memory.socketLimit = 200;
  const { load, stats } = await startApps(rig);
  for (let sent = 1; stats.refusals === undefined; sent++) {
    raw(rig.port, GET);
    await until(() => load.open === sent || stats.refusals);
  }
  assert.deepEqual([load.open, [...stats.refusals]], [75, [["memory_full", 1]]]);
  assert.equal((await send(rig.port, "other.test")).status, 200);
});
await cleanUp();
