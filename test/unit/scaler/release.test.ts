import { expect, test } from "@jest/globals";
import { wakeIfStranded } from "../../../services/scaler/targets/release.ts";
import { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { Store } from "../../../shared/kube/store.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import { observed, served } from "./fixtures.ts";

const owned = served().resource;
const unowned = { ...owned, metadata: { ...owned.metadata, labels: {} } };

/** The counts written for a sleeping app that has left the caches. `stored` is what the API server has under its object's name. */
async function writesFor({ stored, cached, trusted = true }: any) {
  const written: number[] = [];
  const parts: any = {
    apps: { get: () => cached && { app: { served: [{ resource: cached }] } } },
    client: {
      readReplicas: async () => true,
      writeReplicas: async (_tracked: unknown, { replicas }: any) => written.push(replicas) > 0,
    },
    limiter: new FairLimiter(),
  };
  const context: any = { kube: { get: async () => stored }, signal: new AbortController().signal };
  const tracked: any = { app: observed(), cache: { scale: { replicas: 0 } } };
  const view: any = { identity: { name: "ours" }, trusts: () => trusted };
  await wakeIfStranded(
    tracked,
    parts,
    { autoscalers: new Autoscalers(new Store(), new Store()), view },
    context,
  );
  return written;
}

test.each([
  ["nothing", undefined, [1]],
  ["an object without an owner", unowned, [1]],
  ["an object with an owner", owned, []],
])("a sleeping app whose last route object gives way to %s", async (_, successor, expected) => {
  expect(await writesFor({ stored: successor, cached: successor })).toEqual(expected);
});

test.each([
  ["this shard's, in a namespace that it no longer trusts", "ours", false, [1]],
  ["this shard's, and names another workload now", "ours", true, []],
  ["another shard's", "theirs", false, []],
])("a sleeping app whose route object is %s", async (_, owner, trusted, expected) => {
  expect(await writesFor({ stored: served("shop", { owner }).resource, trusted })).toEqual(expected);
});
