/** KEDA mode, with a real gRPC client in KEDA's place. test/e2e/peers has the same with KEDA itself. */
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { HPAS, SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { Mark } from "../../support/audit.ts";
import {
  type App,
  type AppOptions,
  type ShardRelease,
  unique,
  useSandbox,
  waitFor,
} from "../../support/index.ts";
import { kedaClient } from "../../support/keda-client.ts";
import {
  annotate,
  expectCounts,
  keepOpen,
  ownScaledObject,
  reaches,
  reports,
  scaledObjectOf,
  SLEEPY,
  staysAt,
} from "../../support/scaling.ts";

const sb = useSandbox();
let namespace: string;
let shard: ShardRelease;
let keda: ReturnType<typeof kedaClient>;
let mark: Mark;

// The shard takes objects labelled tier=isolated. Without the label they go to `general`, which scales natively.
beforeAll(async () => {
  namespace = await sb.namespace("keda-mode");
  shard = await sb.installShard(unique("keda"), {
    selector: { namespaces: [namespace], labels: "tier=isolated,!released" },
    scaling: { mode: "keda", stableWindow: "3s" },
    handover: { drainPeriod: "2s", gracePeriod: "1s" },
  });
  keda = kedaClient(await sb.forward(`shardgate-${shard.name}-scaler.${shard.namespace}.svc:9090`));
  mark = await sb.audit.mark();
});
afterAll(() => keda.close());

const appWith = (spec: object = {}, options: Partial<AppOptions> = {}) =>
  sb.app({ namespace, spec: { ...SLEEPY, ...spec }, labels: { tier: "isolated" }, ...options });
const triggerOf = ({ name }: App) => ({ namespace, name, metadata: { httpScaledObject: name } });
const hasChild = (app: App) => waitFor(async () => (await scaledObjectOf(sb, app)) ?? false);
const hasNoChild = (app: App) => waitFor(async () => (await scaledObjectOf(sb, app)) === undefined);
const childWrites = ({ name }: App) =>
  sb.audit.writesSince(mark, { namespace, name, resource: "scaledobjects" });

async function expectClearedThenDeleted(app: App) {
  await waitFor(async () =>
    expect((await childWrites(app)).filter(({ code }) => code < 300).slice(-2)).toMatchObject([
      { verb: "patch", body: { spec: { advanced: { restoreToOriginalReplicaCount: false } } } },
      { verb: "delete" },
    ]),
  );
}

describe("the generated ScaledObject", () => {
  test.concurrent(
    "has the object's settings, is written once, and comes back when deleted or edited",
    async () => {
      const labels = { tier: "isolated", "app.kubernetes.io/instance": "shop" };
      const app = await appWith({ replicas: { min: 0, max: 7 }, initialCooldownPeriod: 9 }, { labels });
      const child = await hasChild(app);
      expect(child.spec).toMatchObject({
        scaleTargetRef: { apiVersion: "apps/v1", kind: "Deployment", name: app.name },
        pollingInterval: 15,
        cooldownPeriod: 3,
        initialCooldownPeriod: 9,
        minReplicaCount: 0,
        maxReplicaCount: 7,
        advanced: { restoreToOriginalReplicaCount: true },
        triggers: [
          {
            type: "external-push",
            metadata: {
              scalerAddress: `shardgate-${shard.name}-scaler.${shard.namespace}:9090`,
              httpScaledObject: app.name,
            },
          },
        ],
      });
      expect(child.metadata.labels.tier).toBe("isolated");
      expect(child.metadata.labels).not.toHaveProperty(["app.kubernetes.io/instance"]);
      await waitFor(async () => expect((await childWrites(app)).map(({ verb }) => verb)).toEqual(["create"]));

      await sb.patch(SCALED_OBJECTS, namespace, app.name, { spec: { maxReplicaCount: 1 } });
      await waitFor(async () => (await hasChild(app)).spec.maxReplicaCount === 7);
      await sb.kubectl("-n", namespace, "delete", "scaledobject", app.name);
      expect((await hasChild(app)).metadata.uid).not.toBe(child.metadata.uid);
      await app.delete();
      await hasNoChild(app);
    },
  );

  test.concurrent("carries a pause in the spelling that KEDA reads, and survives a faulty edit", async () => {
    const app = await appWith({}, { annotations: { "autoscaling.keda.sh/paused": " TRUE" }, wait: false });
    expect((await hasChild(app)).metadata.annotations["autoscaling.keda.sh/paused"]).toBe("true");
    await annotate(app, { "autoscaling.keda.sh/paused": "false " });
    await waitFor(async () => !("autoscaling.keda.sh/paused" in (await hasChild(app)).metadata.annotations));

    const { spec } = await hasChild(app);
    await app.patch({ spec: { replicas: { min: 5, max: 2 } } });
    await reports(app, "InvalidSpec", "Ready");
    expect((await hasChild(app)).spec).toEqual(spec);
  });

  test.concurrent("gives way to the user's HPA or ScaledObject, and returns when they go", async () => {
    const app = await appWith({ scaledownPeriod: 300 });
    await hasChild(app);
    await sb.kubectl("-n", namespace, "autoscale", "deployment", app.name, "--min=2", "--max=5", "--cpu=70%");
    await hasNoChild(app);
    await expectClearedThenDeleted(app);
    expect((await app.request()).status).toBe(200);
    await expectCounts(sb, mark, app, [2]);
    await sb.kube.delete(HPAS, { metadata: { namespace, name: app.name } });
    await hasChild(app);

    const own = ownScaledObject(app, { httpScaledObject: app.name });
    await sb.apply(own);
    await hasNoChild(app);
    await reports(app, "ScaledByScaledObject");
    await sb.kube.delete(SCALED_OBJECTS, own);
    await hasChild(app);
  });

  test.concurrent(
    "is deleted by skip-scaledobject-creation, and left to the user by orphan-scaledobject",
    async () => {
      const [skipped, orphaned] = await Promise.all([appWith(), appWith()]);
      await annotate(skipped, { "httpscaledobject.keda.sh/skip-scaledobject-creation": "true" });
      await hasNoChild(skipped);
      await expectClearedThenDeleted(skipped);

      const { metadata, spec } = await hasChild(orphaned);
      await annotate(orphaned, { "httpscaledobject.keda.sh/orphan-scaledobject": "true" });
      await reports(orphaned, "ScaledByScaledObject");
      const left = await hasChild(orphaned);
      expect(left).toMatchObject({ metadata: { uid: metadata.uid }, spec });
      expect(left.metadata.ownerReferences ?? []).toEqual([]);
    },
  );

  test.concurrent("belongs to the older of two route objects, and reports the traffic of both", async () => {
    const older = await appWith({}, { replicas: 1 });
    const target = { scaleTargetRef: { name: older.name, service: older.name } };
    const younger = await appWith(target, { name: `${older.name}-2`, workload: false });
    const requests = [keepOpen(older), keepOpen(younger)];
    await waitFor(async () => expect(await keda.metrics(triggerOf(older))).toMatchObject([{ whole: 2 }]));
    await Promise.all(requests.map((end) => end()));
    expect(await scaledObjectOf(sb, younger)).toBeUndefined();
    await older.delete();
    await hasChild(younger);
  });

  test.concurrent("goes when no shard selects the object, and the workload is left awake", async () => {
    const app = await appWith();
    await app.patch({ metadata: { labels: { released: "true" } } });
    await hasNoChild(app);
    await expectClearedThenDeleted(app);
    await reaches(app, 1);
  });
});

describe("answering KEDA", () => {
  test.concurrent(
    "a held request is pushed, the replicas are left to KEDA, and idleness follows",
    async () => {
      const app = await appWith({ scalingMetric: { concurrency: { targetValue: 5 } } });
      const trigger = triggerOf(app);
      const metric = `http-${namespace}_002F${app.name}`;
      await waitFor(async () =>
        expect(await keda.targets(trigger)).toEqual([{ metric, whole: 5, exact: 5 }]),
      );
      expect(await keda.isActive(trigger)).toBe(false);

      const { messages } = keda.streamIsActive(trigger);
      const answer = app.request();
      await waitFor(() => messages.length >= 3);
      expect(await keda.metrics(trigger, metric)).toMatchObject([{ whole: 1 }]);
      await app.scale(1);
      expect((await answer).status).toBe(200);
      await waitFor(async () => !(await keda.isActive(trigger)));
      await staysAt(app, 1, 3000);
      expect(messages.every(({ active }) => active)).toBe(true);
      await expectCounts(sb, mark, app, []);
    },
  );

  test.concurrent(
    "the target is at most the limit per pod, and a wake-up has the load of wake-replicas",
    async () => {
      const annotations = {
        "shardgate.dev/max-concurrency-per-pod": "2",
        "shardgate.dev/wake-replicas": "3",
      };
      const app = await appWith({}, { annotations });
      const trigger = triggerOf(app);
      await waitFor(async () => expect(await keda.targets(trigger)).toMatchObject([{ whole: 2 }]));
      const close = keepOpen(app);
      await waitFor(async () => expect(await keda.metrics(trigger)).toMatchObject([{ whole: 6 }]));
      await close();
    },
  );

  test.concurrent("60 apps that are busy at once cause one push each, and all turn inactive", async () => {
    const backend = await appWith({}, { replicas: 1 });
    const names = Array.from({ length: 60 }, (_, i) => `many-${i}`);
    // They share one pod, and name no workload, as InterceptorRoutes under the user's ScaledObjects do.
    const options = {
      namespace,
      kind: "InterceptorRoute",
      labels: { tier: "isolated" },
      workload: false,
      wait: false,
    } as const;
    const annotations = { "shardgate.dev/scaledown-period": "10", "shardgate.dev/skip-httproute": "true" };
    const apps = await Promise.all(
      names.map((name) =>
        sb.app({ ...options, name, annotations, spec: { target: { service: backend.name } } }),
      ),
    );
    const triggers = names.map((name) => ({ namespace, name, metadata: { interceptorRoute: name } }));
    await Promise.all(apps.map((app) => reports(app, "Served", "Ready")));
    await waitFor(async () => (await backend.request()).status === 200);

    const streams = triggers.map((trigger) => keda.streamIsActive(trigger));
    const via = await shard.proxy();
    const loads = apps.map((app) => app.load({ via, concurrency: 1, intervalMs: 500 }));
    await Promise.all(loads.map((load) => load.more(8)));
    await Promise.all(loads.map((load) => load.stop()));
    await waitFor(async () => expect(await Promise.all(triggers.map(keda.isActive))).not.toContain(true));
    expect(streams.map(({ messages }) => messages.length)).toEqual(names.map(() => 1));
  });

  test.concurrent(
    "a handover to a native shard and back fails no request, and never lowers the count",
    async () => {
      const app = await appWith({}, { replicas: 1 });
      await hasChild(app);
      const load = app.load({ intervalMs: 100 });
      const servedOnlyBy = (name: string) =>
        waitFor(async () => {
          const serving = Object.keys((await app.object()).metadata.labels!).filter((label) =>
            label.startsWith("serves."),
          );
          expect(serving).toEqual([`serves.shardgate.dev/${name}`]);
        });

      await app.patch({ metadata: { labels: { tier: null } } });
      await servedOnlyBy("general");
      await hasNoChild(app);
      await expectClearedThenDeleted(app);
      await load.more(10);

      await app.patch({ metadata: { labels: { tier: "isolated" } } });
      await hasChild(app);
      await load.more(20);
      expect(await keda.isActive(triggerOf(app))).toBe(true);
      expect((await load.stop()).failures).toEqual([]);
      await expectCounts(sb, mark, app, []);
    },
  );
});

test("switching the shard to native mode fails no request, and its scaler takes over", async () => {
  const [busy, asleep] = await Promise.all([appWith({}, { replicas: 1 }), appWith()]);
  await Promise.all([hasChild(busy), hasChild(asleep)]);
  const load = busy.load({ intervalMs: 100 });
  const answer = asleep.request({ timeoutMs: 150_000 });

  await shard.upgrade({ scaling: { mode: "native" } });
  expect((await answer).status).toBe(200);
  await hasNoChild(busy);
  await expectClearedThenDeleted(busy);
  await load.more(10);
  expect((await load.stop()).failures).toEqual([]);
  await expectCounts(sb, mark, busy, []);
  await reaches(busy, 0);
});
