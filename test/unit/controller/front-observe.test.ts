import { expect, test } from "@jest/globals";
import { observeFront } from "../../../services/controller/reconcilers/front-service/observe.ts";
import { ownedBy, routeResource } from "../../support/objects.ts";

test.each([
  [20, 0, 480],
  [500, 1, Infinity],
])(
  "%d ms after an object has left, its former owner counts on %d slices of the new one",
  (elapsedMs, count, requeueAfterMs) => {
    const resource = routeResource("shop", { labels: ownedBy("green") });
    const theirs = { shard: "green", parentUid: resource.metadata.uid };
    const cluster: any = {
      config: { shard: { name: "blue" } },
      view: {
        stores: { objects: { get: () => resource } },
        ownsOrDrains: () => true,
        owns: () => false,
        read: () => ({}),
      },
      fronts: { ofParent: () => [theirs], hasReadyPod: () => false, podSlices: () => [] },
      peers: { isAlive: () => true },
      ownership: { get: () => ({ handover: { state: "Rerouting", elapsedMs, requeueAfterMs: Infinity } }) },
    };
    expect(observeFront(cluster, "shop", [])).toMatchObject({
      successors: { length: count },
      requeueAfterMs,
    });
  },
);
