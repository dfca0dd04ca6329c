/** Copies for a mirror that stays asleep, with the default settings. */
import assert from "node:assert/strict";
import { httpApp } from "../../interceptor/support/apps.ts";
import { send } from "../../interceptor/support/clients.ts";
import { cleanUp, until } from "../../interceptor/support/lifetime.ts";
import { startRig } from "../../interceptor/support/rig.ts";
import { many, trial } from "./trial.ts";

const MIB = 2 ** 20;

/** Posts bodies of these sizes, which must all be served, and gives how many were copied. */
async function copied(sizes: number[]): Promise<number> {
  const rig = await startRig({ mirroring: { timeout: "10m" } });
  const real = rig.app("real", [
    await httpApp((request, response) => request.resume().on("end", () => response.end())),
  ]);
  const shadow = rig.app("shadow", []);
  const plan = {
    key: "split",
    backends: [{ key: real.object.key, weight: 1, owned: true }],
    mirrors: [{ key: shadow.object.key, percent: 100, copiedHere: true }],
    peers: [],
  };
  rig.server.router.assign(real.object.matches[0]!, plan, 0);
  for (const size of sizes)
    assert.equal(
      (await send(rig.port, "real.test", { method: "POST", body: Buffer.alloc(size) })).status,
      200,
    );
  await until(() => shadow.held.size + rig.server.mirroring.copies.dropped === sizes.length);
  const held = shadow.held.size;
  await cleanUp();
  return held;
}

await trial("Body of a mirrored request", async () =>
  assert.equal(await copied([MIB, MIB + 1, 64 * MIB]), 1),
);
await trial("Unfinished copies of a mirror", async () => assert.equal(await copied(many(300, () => 1)), 100));
await trial("Memory for unfinished copies", async () => assert.equal(await copied(many(100, () => MIB)), 31));
