/** An Environment through moves between shards, killed scalers, KEDA mode, front Services and deletion. */
import { beforeAll, expect, test } from "@jest/globals";
import { ownerOf } from "../../../shared/api/names.ts";
import { ENVIRONMENTS, NAMESPACES } from "../../../shared/api/resources.ts";
import { ASLEEP, AWAKE, Preview, workload, WORKLOADS } from "../../support/environment.ts";
import { FRONT, FRONTING, frontedApp } from "../../support/fronted.ts";
import { type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { settledOn } from "../../support/ownership.ts";
import { reports, scaledObjectOf } from "../../support/scaling.ts";

const sb = useSandbox();
const suite = unique("env");
const [LEFT, RIGHT] = [`${suite}-left`, `${suite}-right`];
const common = {
  handover: { drainPeriod: "1s", gracePeriod: "2s" },
  leaderElection: { leaseDuration: "3s" },
};
let left: ShardRelease;

beforeAll(async () => {
  const selector = (labels: string) => ({ namespaceSelector: `suite=${suite}`, labels });
  [left] = await Promise.all([
    sb.installShard(LEFT, {
      ...common,
      ...FRONTING,
      selector: selector("side=left"),
      scaling: { ...FRONTING.scaling, neverReadyAfter: "8s" },
    }),
    sb.installShard(RIGHT, { ...common, selector: selector("side=right"), scaling: { mode: "keda" } }),
  ]);
});

/** Only the Environment has a label that a shard selects. */
async function onLeft(options: Parameters<typeof Preview.create>[1] = {}): Promise<Preview> {
  const namespace = options.namespace ?? (await sb.namespace("env", { suite }));
  const preview = await Preview.create(sb, {
    labels: { side: "left" },
    ...options,
    namespace,
    web: { wait: false, ...options.web },
  });
  await preview.web.ready();
  return preview;
}

async function move(preview: Preview, side: string, shard: string): Promise<void> {
  await preview.patch({ metadata: { labels: { side } } });
  await settledOn(preview.web, shard);
  expect(ownerOf(await preview.object())).toBe(shard);
}

const served = async (preview: Preview) =>
  expect((await preview.web.request()).json).toMatchObject({ next: { next: { app: "db" } } });

test("it moves as one, asleep or under load, to a shard in KEDA mode and back, and is woken before it is released", async () => {
  const preview = await onLeft();
  await preview.reaches("Asleep");
  const mark = await sb.audit.mark();
  await move(preview, "right", RIGHT);
  expect(await preview.countsWritten(mark)).toEqual([]);
  expect(await scaledObjectOf(sb, preview.web)).toBeUndefined();

  const load = preview.web.load();
  await preview.reaches("Awake");
  await move(preview, "left", LEFT);
  await load.more(10);
  expect((await load.stop()).failures).toEqual([]);
  expect((await preview.countsWritten(mark)).sort()).toEqual(["api=1", "db=2", "web=1", "worker=2"]);

  await preview.reaches("Asleep");
  await preview.patch({ metadata: { labels: { side: "none" } } });
  await preview.reports("Unclaimed");
  await waitFor(async () =>
    expect((await preview.object()).metadata).toEqual(
      expect.not.objectContaining({ finalizers: expect.anything() }),
    ),
  );
  expect(ownerOf(await preview.object())).toBeUndefined();
  expect(await preview.counts()).toEqual(AWAKE);
});

test("a scaler that is killed after each write of a sleep and of a wake-up loses no count", async () => {
  const preview = await onLeft({ spec: { idleAfter: "1h" } });
  await preview.reaches("Awake");
  const [scaler] = await left.pods("scaler");
  const progress = async () => JSON.stringify([await preview.counts(), (await preview.object()).status]);
  let kills = 0;
  for (const [goal, opposite, state] of [
    ["asleep", "awake", "Asleep"],
    ["awake", "asleep", "Awake"],
  ]) {
    let last = await progress();
    const annotations = {
      [`shardgate.dev/${goal}-until`]: "2999-01-01T00:00:00Z",
      [`shardgate.dev/${opposite}-until`]: null,
    };
    await preview.patch({ metadata: { annotations } });
    while ((await preview.object()).status?.state !== state) {
      await waitFor(async () => (await progress()) !== last, { timeoutMs: 90_000 });
      await scaler!.stop();
      last = await progress();
      kills++;
      await scaler!.start();
    }
    expect(await preview.counts()).toEqual(goal === "asleep" ? ASLEEP : AWAKE);
  }
  expect(kills).toBeGreaterThanOrEqual(5);
}, 400_000);

test("a window that began, and a deletion that came, while no scaler ran take effect when one is back", async () => {
  const [scheduled, deleted] = await Promise.all([onLeft(), onLeft()]);
  await Promise.all([scheduled.reaches("Asleep"), deleted.reaches("Asleep")]);
  const [scaler] = await left.pods("scaler");
  await scaler!.stop();
  await scheduled.patch({
    spec: { schedule: { timeZone: "Asia/Kolkata", awake: [{ from: "00:00", to: "24:00" }] } },
  });
  await deleted.delete();
  expect((await deleted.object()).metadata.deletionTimestamp).toBeDefined();
  await scaler!.start();
  await Promise.all([scheduled.hasCounts(AWAKE), deleted.hasCounts(AWAKE)]);
  await scheduled.delete();
  await deleted.web.delete();
});

test("a step that never gets ready is named in the condition and on the waiting page, and what needs it is not started", async () => {
  const preview = await onLeft({ web: { annotations: { "shardgate.dev/waiting-page": "true" } } });
  await preview.reaches("Asleep");
  await sb.kubectl(
    "set",
    "env",
    "deployment/api",
    "START_DELAY_MS=3600000",
    `--namespace=${preview.namespace}`,
  );
  const visit = () => preview.web.request({ headers: { accept: "text/html", "sec-fetch-mode": "navigate" } });
  expect((await visit()).status).toBe(503);
  await waitFor(async () =>
    expect((await preview.condition())?.message).toMatch(
      /^spec\.workloads\[1\]: Deployment api has replicas, but/,
    ),
  );
  expect(await preview.counts()).toEqual({ ...AWAKE, web: 0 });
  await waitFor(async () =>
    expect((await visit()).text).toMatch(/failing[^]{0,200}api|api[^]{0,200}failing/i),
  );

  await sb.kubectl("set", "env", "deployment/api", "START_DELAY_MS=0", `--namespace=${preview.namespace}`);
  await served(preview);
  await preview.reports("Managed");
  await preview.delete();
});

test("a call to a member's own Service wakes it all, and that member needs no activity query", async () => {
  const namespace = await sb.namespace("env", { suite });
  const admin = await frontedApp(sb, {
    namespace,
    way: "own",
    front: "admin",
    wait: false,
    annotations: { [FRONT]: "admin", "shardgate.dev/activity": "" },
    env: { NEXT_URL: `http://db.${namespace}.svc:8080` },
  });
  const preview = await onLeft({
    namespace,
    spec: { workloads: [...WORKLOADS, { name: "admin", service: "admin", after: ["db"] }] },
  });
  await preview.reaches("Asleep");
  await reports(admin.app, "NoRequests", "Idle");
  await waitFor(async () => expect(await sb.pods(namespace)).toEqual([]));
  const { json } = await sb.request("admin", { via: await admin.clusterUrl() });
  expect(json).toMatchObject({ app: "admin", next: { app: "db" } });
  await preview.hasCounts({ ...AWAKE, admin: 1 });
  await preview.delete();
});

test("a namespace is deleted whole while its Environment sleeps", async () => {
  const preview = await onLeft();
  await preview.reaches("Asleep");
  await sb.kube.delete(NAMESPACES, { metadata: { name: preview.namespace } });
  await waitFor(async () => expect(await sb.kube.get(NAMESPACES, "", preview.namespace)).toBeUndefined(), {
    timeoutMs: 120_000,
  });
});

test("a shard with only Roles sets no finalizer, and still wakes an Environment that is deleted in its sleep", async () => {
  const namespace = await sb.namespace("env", {});
  await sb.installShard(`${suite}-own`, { selector: { namespaces: [namespace] } });
  await sb.apply(...workload(namespace, "batch", { replicas: 3, service: false }));
  const metadata = { namespace, name: "nights" };
  const schedule = { timeZone: "UTC", asleep: [{ from: "00:00", to: "24:00" }] };
  await sb.kube.create<any>(ENVIRONMENTS, { metadata, spec: { workloads: [{ name: "batch" }], schedule } });
  const replicas = () =>
    sb.kubectl("get", "deployment/batch", `--namespace=${namespace}`, "--output=jsonpath={.spec.replicas}");
  await waitFor(async () => expect(await replicas()).toBe("0"));
  expect((await sb.kube.get<any>(ENVIRONMENTS, namespace, "nights")).metadata.finalizers).toBeUndefined();
  await sb.kube.delete(ENVIRONMENTS, { metadata });
  await waitFor(async () => expect(await replicas()).toBe("3"));
});
