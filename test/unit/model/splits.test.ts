import { expect, test } from "@jest/globals";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { Store } from "../../../shared/kube/store.ts";
import { readyMark, splitId, Splits } from "../../../shared/model/splits.ts";
import { ownedBy, routeResource } from "../../support/objects.ts";

const backends = ["stable", "next"].map((name) => ({ kind: "HTTPScaledObject", name, weight: 1 }));
const split: any = {
  kind: "TrafficSplit",
  metadata: { namespace: "store", name: "split", uid: "split" },
  status: { accepted: { backends, mirrors: [] } },
};
const MIRROR = { "internal.shardgate.dev/split-mirror": "true" };

test.each([
  ["is ready without the mark of a mirror", {}, true, "blue"],
  ["is not ready with it", MIRROR, true, undefined],
  ["is ready with it in a shard whose release would never remove it", MIRROR, false, "blue"],
])("a backend %s", (_, mark, knowsEnvironments, expected) => {
  const annotations = { "shardgate.dev/split-ready": readyMark("blue", splitId(split)), ...mark };
  const objects = new Store<any>();
  for (const { name } of backends) objects.set(routeResource(name, { labels: ownedBy("blue"), annotations }));
  const view: any = { stores: { objects }, read: parseRoute };
  const peers: any = { get: (name?: string) => name && { name, knowsEnvironments } };
  expect(new Splits(new Store(), view, peers).resolve(split)!.backends[1]!.shard?.name).toBe(expected);
});
