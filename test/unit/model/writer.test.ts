import { describe, expect, test } from "@jest/globals";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import { chooseWriter, type WriterCandidates } from "../../../shared/model/writer.ts";

const route = (name: string, year: number, annotations = {}) =>
  parseRoute({
    kind: "HTTPScaledObject",
    metadata: { name, uid: name, annotations, creationTimestamp: `${year}-01-01T00:00:00Z` },
    spec: { scaleTargetRef: { name: "shop", service: "shop", port: 80 } },
  }).route!;
const ownedBy = (kind: string, uid: string) => ({
  metadata: {
    name: "child",
    ownerReferences: [{ apiVersion: "v1", kind, name: uid, uid, controller: true }],
  },
});
const [older, newer] = [route("z", 2020), route("a", 2021)];
const skipped = route("s", 2019, { "httpscaledobject.keda.sh/skip-scaledobject-creation": "true" });
const users = { metadata: { name: "mine" } };

describe("the writer of a workload's replicas", () => {
  test.each<[string, Partial<WriterCandidates>, object]>([
    [
      "the oldest route object that scales",
      { routes: [newer, skipped, older] },
      { kind: "keda", route: older },
    ],
    ["nobody, if all opt out", { routes: [skipped] }, { kind: "nobody" }],
    ["the user's HPA", { hpas: [users] }, { kind: "hpa", route: older }],
    ["not KEDA's HPA", { hpas: [ownedBy("ScaledObject", "x")] }, { kind: "keda" }],
    ["the user's ScaledObject", { scaledObjects: [users], hpas: [users] }, { kind: "foreign" }],
    [
      "another shard's ScaledObject",
      { scaledObjects: [ownedBy("HTTPScaledObject", "x")] },
      { kind: "foreign" },
    ],
    [
      "not a sibling's ScaledObject",
      { routes: [older, newer], scaledObjects: [ownedBy("HTTPScaledObject", "a")] },
      { route: older },
    ],
    [
      "not a ScaledObject stuck in deletion",
      { scaledObjects: [{ metadata: { name: "x", deletionTimestamp: "t" } }] },
      { kind: "keda" },
    ],
  ])("is %s", (_name, candidates, writer) => {
    expect(
      chooseWriter({ routes: [older], scaledObjects: [], hpas: [], ...candidates }, "keda"),
    ).toMatchObject(writer);
  });

  test("is the older, if two shards have each generated a ScaledObject", () => {
    const scaledObjects = [older, newer].map(({ uid, createdAt }) => ({
      metadata: {
        ...ownedBy("HTTPScaledObject", uid).metadata,
        creationTimestamp: new Date(createdAt).toISOString(),
      },
    }));
    const seenBy = (owned: typeof older) =>
      chooseWriter({ routes: [owned], scaledObjects, hpas: [] }, "keda").kind;
    expect([seenBy(older), seenBy(newer)]).toEqual(["keda", "foreign"]);
  });

  test("is looked up under one key however the workload is spelled", () => {
    const key = workloadKey("store", { name: "shop" });
    expect(workloadKey("store", { apiVersion: "apps/v1beta2", kind: "deployment", name: "shop" })).toBe(key);
    expect(workloadKey("store", { apiVersion: "example.com/v1", kind: "Deployment", name: "shop" })).not.toBe(
      key,
    );
  });
});
