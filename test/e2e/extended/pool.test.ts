import { beforeAll, expect, test } from "@jest/globals";
import { ownerOf, servingShards } from "../../../shared/api/names.ts";
import { HTTP_SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { pickFromPool } from "../../../shared/ownership/assign.ts";
import type { Mark } from "../../support/audit.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { recorded, reported } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("pool");
const NAMES = ["a", "b", "c", "d"].map((letter) => `${suite}-${letter}`);
const values = {
  shard: { pool: suite },
  selector: { namespaceSelector: `suite=${suite}` },
  handover: { drainPeriod: "1s", failoverAfter: "12s" },
  leaderElection: { leaseDuration: "4s" },
  scaler: { replicas: 0 },
};
let shards: ShardRelease[];
let namespace: string;
let apps: App[];

beforeAll(async () => {
  namespace = await sb.namespace("pool", { suite });
  shards = await Promise.all(NAMES.slice(0, 3).map((name) => sb.installShard(name, values)));
  apps = await Promise.all(
    Array.from({ length: 40 }, () => sb.app({ namespace, workload: false, wait: false })),
  );
});

/** Waits until each object is owned and served by the member that the hash picks, but for a dead shard's label. */
async function sharedAmong(members: string[], dead?: string) {
  await waitFor(async () => {
    for (const object of await sb.kube.list(HTTP_SCALED_OBJECTS, { namespace })) {
      const winner = pickFromPool(members, namespace, object.metadata.name);
      expect([ownerOf(object), servingShards(object).filter((shard) => shard !== dead)]).toEqual([
        winner,
        [winner],
      ]);
    }
  });
}

async function claimsSince(mark: Mark) {
  const writes = await sb.audit.writesSince(mark, { namespace, resource: "httpscaledobjects", code: 200 });
  return writes.filter(({ body }) => body.metadata.labels?.["shardgate.dev/owner"]).map(({ shard }) => shard);
}

const shareOf = (shard: string) => apps.filter(({ name }) => pickFromPool(NAMES, namespace, name) === shard);

test("a fourth shard takes its share, and nothing else moves", async () => {
  await sharedAmong(NAMES.slice(0, 3));
  const mark = await sb.audit.mark();
  shards.push(await sb.installShard(NAMES[3]!, values));
  await sharedAmong(NAMES);
  await waitFor(async () => expect(await claimsSince(mark)).toEqual(shareOf(NAMES[3]!).map(() => NAMES[3])));
  await waitFor(async () =>
    expect(await sb.kubectl("get", "shard", NAMES[3]!, "--namespace=shardgate-system")).toMatch(
      new RegExp(`namespaceSelector: suite=${suite} .* ${shareOf(NAMES[3]!).length} +Healthy`),
    ),
  );
});

test("a dead shard's objects fail over, and on its return it takes back only its own", async () => {
  const [dead, ...living] = NAMES as [string, ...string[]];
  const controller = await shards[0]!.leader("controller");
  const mark = await sb.audit.mark();
  await controller.stop();
  await sharedAmong(living, dead);
  await waitFor(async () => expect((await shards[1]!.object()).status?.deadPeers).toContain(dead));
  await waitFor(async () => expect(await claimsSince(mark)).toHaveLength(shareOf(dead).length));

  const returned = await sb.audit.mark();
  await controller.start();
  await sharedAmong(NAMES);
  await waitFor(async () => expect(await claimsSince(returned)).toEqual(shareOf(dead).map(() => dead)));
});

test("a shard outside the pool with the same priority is reported as an overlap, and a drain ends it", async () => {
  const odd = shards[3]!;
  await odd.upgrade({ shard: { pool: "" } });
  const app = shareOf(odd.name)[0] ?? apps[0]!;
  const owner = shards[NAMES.indexOf((await app.owner())!)]!;
  expect(await reported(app, "Overlap", "Assigned")).toContain(odd.name);
  await waitFor(async () => expect((await owner.object()).status?.health).toBe("Overlap"));
  await waitFor(async () =>
    expect(await owner.metric("controller", "shardgate_objects", { state: "overlap" })).toBeGreaterThan(0),
  );
  await recorded(sb, app, "Overlap");

  await odd.upgrade({ shard: { drain: true } });
  await waitFor(
    async () => findCondition((await odd.object()).status?.conditions, "Drained")?.status === "True",
  );
  await sharedAmong(NAMES.slice(0, 3));
  await waitFor(async () => expect(await app.condition("Assigned")).toBeUndefined());
});
