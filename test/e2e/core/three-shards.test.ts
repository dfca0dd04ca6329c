import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { servingShards } from "../../../shared/api/names.ts";
import { CONFIG_MAPS, NAMESPACES } from "../../../shared/api/resources.ts";
import { matchesLabels, parseLabelSelector } from "../../../shared/api/label-selector.ts";
import { labels, stringSelector } from "../../support/arbitraries.ts";
import { START } from "../../support/audit.ts";
import { unique, useSandbox, waitFor } from "../../support/index.ts";
import { atRest, writesByNonOwners } from "../../support/ownership.ts";
import { expectCounts } from "../../support/scaling.ts";

const sb = useSandbox();
const CANARY = { "example.com/track": "canary" };
const SHARDS = ["team-a", "general", "canary"] as const;
const allAtRest = () => Promise.all(SHARDS.map((name) => atRest(sb.shard(name))));

test.concurrent.each(SHARDS)(
  "an app of shard %s goes 0 → 1 → 0 through the gateway, and no other shard writes",
  async (shard) => {
    const mark = await sb.audit.mark();
    const namespace = shard === "team-a" ? shard : await sb.namespace("wake");
    const app = await sb.app({
      namespace,
      annotations: shard === "canary" ? CANARY : {},
      spec: { scaledownPeriod: 3 },
    });
    expect([await app.owner(), await app.replicas()]).toEqual([shard, 0]);

    const { status, json, headers } = await app.request();
    expect([status, json.app, headers["x-keda-http-cold-start"]]).toEqual([200, app.name, "true"]);
    await waitFor(async () => (await app.replicas()) === 0);
    await expectCounts(sb, mark, app, [1, 0]);

    const writes = (await sb.audit.writesSince(mark, { namespace })).filter(({ name }) =>
      name.startsWith(app.name),
    );
    expect(new Set(writes.map((write) => write.shard))).toEqual(new Set([shard]));
  },
);

test("each kind of selector takes exactly its objects, and a namespace's label counts at once", async () => {
  const [shared, unlabelled] = [await sb.namespace("shared"), await sb.namespace("plain", {})];
  const isolated = { tier: "isolated" };
  const cases = [
    [{ namespace: "team-a", labels: isolated, annotations: CANARY }, "team-a", "team-a"],
    [{ namespace: shared }, "general", "general"],
    [{ namespace: shared, kind: "InterceptorRoute", labels: { tier: "web" } }, "general", "general"],
    [{ namespace: shared, labels: isolated }, undefined, undefined],
    [{ namespace: shared, annotations: { "example.com/track": "stable" } }, "general", "general"],
    [{ namespace: shared, annotations: CANARY }, "canary", "canary"],
    [{ namespace: shared, labels: isolated, annotations: CANARY }, "canary", "canary"],
    [{ namespace: unlabelled }, undefined, "general"],
    [{ namespace: unlabelled, annotations: CANARY }, undefined, "canary"],
    [{ namespace: unlabelled, labels: isolated }, undefined, undefined],
  ] as const;
  const mark = await sb.audit.mark();
  const apps = await Promise.all(
    cases.map(([options]) => sb.app({ ...options, workload: false, wait: false })),
  );
  const expectOwners = async (column: 1 | 2) => {
    const owners = () => Promise.all(apps.map((app) => app.owner()));
    await waitFor(async () => expect(await owners()).toEqual(cases.map((row) => row[column])));
    await allAtRest();
    expect(await owners()).toEqual(cases.map((row) => row[column]));
  };

  await expectOwners(1);
  await sb.patch(NAMESPACES, "", unlabelled, { metadata: { labels: { tenancy: "shared" } } });
  await expectOwners(2);
  const writes = await waitFor(async () => {
    // A write shows in the cluster a moment before it does in the audit log.
    const logged = await sb.audit.writesSince(mark);
    return apps.every((app, i) => !cases[i]![2] || logged.some(({ name }) => name === app.name)) && logged;
  });
  for (const [i, app] of apps.entries()) {
    const writers = new Set(writes.filter(({ name }) => name === app.name).map(({ shard }) => shard));
    expect([...writers]).toEqual([cases[i]![2]].filter(Boolean));
  }
});

test("the higher priority takes an object from the shard on Roles, with no tug of war", async () => {
  const app = await sb.app({ namespace: "team-a", annotations: CANARY });
  const mark = await sb.audit.mark();
  const label = (tenancy: string | null) =>
    sb.patch(NAMESPACES, "", "team-a", { metadata: { labels: { tenancy } } });
  await label("shared");
  try {
    await waitFor(async () =>
      expect((await app.httpRoutes())[0]?.spec.rules[0].backendRefs[0].name).toBe("shardgate-canary-proxy"),
    );
    // These events reach team-a long before its next poll of the Namespace.
    for (let i = 0; i < 5; i++) await app.patch({ metadata: { annotations: { nudge: String(i) } } });
    await allAtRest();

    const writes = await sb.audit.writesSince(mark);
    const claims = writes.filter(
      ({ name, resource, body }) =>
        name === app.name &&
        resource === "httpscaledobjects" &&
        body.metadata.labels?.["shardgate.dev/owner"],
    );
    expect(claims.filter(({ code }) => code === 200).map(({ shard }) => shard)).toEqual(["canary"]);
    expect(writesByNonOwners(writes, app, "team-a")).toEqual([]);
    expect(servingShards(await app.object())).toContain("canary");
  } finally {
    await app.delete();
    await label(null);
  }
});

test("a shard with a namespace list makes no cluster-wide request", async () => {
  const requests = await sb.audit.since(START, { shard: "team-a" });
  expect(requests.length).toBeGreaterThan(0);
  expect(requests.filter(({ namespace, resource }) => resource !== "" && namespace === "")).toEqual([]);
});

test("label selectors agree with the API server", async () => {
  const namespace = await sb.namespace("selectors", {});
  const objects = (await fc.sample(labels, { seed: 2026, numRuns: 40 })).map((given) => ({
    metadata: { name: unique("map"), namespace, labels: given },
  }));
  await Promise.all(objects.map((object) => sb.kube.create(CONFIG_MAPS, object)));

  await fc.assert(
    fc.property(stringSelector, async (labelSelector) => {
      const theirs = (await sb.kube.list(CONFIG_MAPS, { namespace, labelSelector })).map(
        ({ metadata }) => metadata.name,
      );
      const ours = objects.filter(({ metadata }) =>
        matchesLabels(parseLabelSelector(labelSelector), metadata.labels),
      );
      expect(ours.map(({ metadata }) => metadata.name).sort()).toEqual(
        theirs.filter((name) => name.startsWith("map-")),
      );
    }),
    { seed: 2026, numRuns: 200 },
  );
});
