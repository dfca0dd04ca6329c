/** The slots port, and the victims of a scale-in. */
import assert from "node:assert/strict";
import { pino } from "pino";
import { Slots } from "../../../../services/interceptor/slots/slots.ts";
import { slotsServer } from "../../../../services/interceptor/slots/slots-port.ts";
import { findVictims } from "../../../../services/scaler/policy/victims.ts";
import { listen } from "../../interceptor/support/apps.ts";
import { raw } from "../../interceptor/support/clients.ts";
import { cleanUp, until } from "../../interceptor/support/lifetime.ts";
import { many, trial } from "./trial.ts";

const READ = `${JSON.stringify({ type: "read", shard: "unknown", id: "stranger" })}\n`;

async function openPort() {
  const cluster = { shard: "here", rosterOf: async () => [], keepsLimits: () => false };
  const slots = new Slots(cluster, pino({ level: "silent" }));
  return { slots, ...(await listen(slotsServer(slots, cluster))) };
}

await trial("Readers of the slots port from unknown addresses", async () => {
  const { port } = await openPort();
  for (let i = 0; i < 32; i++) await raw(port, READ).sees("hello");
  assert.deepEqual(new Set(await Promise.all(many(200, () => raw(port, READ).closed))), new Set([""]));
});

await trial("Unread tickets for one reader", async () => {
  const { slots, port, sockets } = await openPort();
  const client = raw(port, READ);
  await client.sees("hello");
  client.socket.pause();
  const [reader] = sockets;
  const applicant = {
    queue: "q".repeat(1000),
    arrivedAt: 0,
    backend: 0,
    limit: () => 1,
    pods: () => [],
    onSlot() {},
  };
  let backlog = 0;
  for (let rounds = 0; rounds < 1000 && !reader!.destroyed; rounds++) {
    backlog = reader!.writableLength;
    const tickets = many(100, () => slots.request(applicant));
    await new Promise(setImmediate);
    for (const ticket of tickets) slots.release(ticket);
  }
  await until(() => sockets.size === 0);
  assert.equal(Math.floor(backlog / 2 ** 20), 2);
});

await trial("Pods drained at once", () => {
  const drained = (replicas: number) => {
    const pods = new Map(many(replicas, (i) => [`app-${i}`, true]));
    const workload = { apiVersion: "apps/v1", kind: "StatefulSet", name: "app" };
    const victims = findVictims(
      { workload, replicas, pods, byPod: new Map(), mayMark: false, chosen: [] },
      1,
    );
    return [victims?.pods.length, victims?.target];
  };
  assert.deepEqual(
    [drained(101), drained(102), drained(5000)],
    [
      [100, 1],
      [100, 2],
      [100, 4900],
    ],
  );
});
await cleanUp();
