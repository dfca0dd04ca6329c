import { beforeAll, describe, expect, test } from "@jest/globals";
import { HPAS, type Resource, SCALED_OBJECTS, SERVICES } from "../../../shared/api/resources.ts";
import type { Mark } from "../../support/audit.ts";
import {
  type App,
  type AppOptions,
  type ShardRelease,
  unique,
  useSandbox,
  waitFor,
} from "../../support/index.ts";
import { answers, eventsOf, recorded } from "../../support/ownership.ts";
import { kedaClient } from "../../support/keda-client.ts";
import { DEPLOYMENTS } from "../../support/resources.ts";
import {
  annotate,
  countsWritten,
  expectCounts,
  fallsAsleep,
  keepOpen,
  ownScaledObject,
  reaches,
  reports,
  SLEEPY,
  staysAt,
} from "../../support/scaling.ts";

const sb = useSandbox();
const group = `${unique("functions")}.example.com`;
const kindOf = (kind: string): Resource => ({
  apiVersion: `${group}/v1`,
  kind,
  plural: `${kind.toLowerCase()}s`,
});
const [FUNCTIONS, UNGRANTED, UNSCALABLE] = [kindOf("Function"), kindOf("Ungranted"), kindOf("Unscalable")];
const STATEFUL_SETS: Resource = { apiVersion: "apps/v1", kind: "StatefulSet", plural: "statefulsets" };
const SKIP = "httpscaledobject.keda.sh/skip-scaledobject-creation";
let namespace: string;
let shard: ShardRelease;
let mark: Mark;

// The shard takes objects labelled tier=isolated, which `general` leaves alone.
beforeAll(async () => {
  namespace = await sb.namespace("writers");
  await sb.apply(
    customWorkload(FUNCTIONS, true),
    customWorkload(UNGRANTED, true),
    customWorkload(UNSCALABLE, false),
  );
  shard = await sb.installShard(unique("writers"), {
    selector: { namespaces: [namespace], labels: "tier=isolated,!released" },
    handover: { drainPeriod: "3s", gracePeriod: "1s" },
    // A lease that a busy machine cannot make the leader lose, since a new one starts counting resets afresh.
    leaderElection: { leaseDuration: "15s" },
    scaling: {
      stableWindow: "3s",
      neverReadyAfter: "3s",
      contestBackoff: "10m",
      extraWorkloads: [{ apiGroup: group, resource: FUNCTIONS.plural }],
    },
  });
  mark = await sb.audit.mark();
});

const appWith = (spec: object = {}, options: Partial<AppOptions> = {}) =>
  sb.app({ namespace, spec: { ...SLEEPY, ...spec }, labels: { tier: "isolated" }, ...options });
/** A second route object for the app's workload and Service. */
const secondRoute = (app: App, options: Partial<AppOptions> = {}, spec: object = {}) =>
  appWith(
    { scaleTargetRef: { name: app.name, service: app.name }, ...spec },
    { name: `${app.name}-2`, workload: false, ...options },
  );
const counts = (app: App) => countsWritten(sb, mark, app);
const gauge = (name: string, app: Pick<App, "name">) =>
  shard.metric("scaler", `shardgate_scaler_${name}`, { route_name: app.name });
const shows = (name: string, app: Pick<App, "name">, value: number) =>
  waitFor(async () => expect(await gauge(name, app)).toBe(value));
const remove = (resource: Resource, name: string) =>
  sb.kube.delete(resource, { metadata: { namespace, name } });

describe("one writer of replicas", () => {
  test.concurrent(
    "beside the user's HPA the shard moves only between zero and its minimum, until the HPA goes",
    async () => {
      const app = await appWith({ scalingMetric: { concurrency: { targetValue: 1 } }, replicas: { max: 1 } });
      await sb.kubectl(
        "-n",
        namespace,
        "autoscale",
        "deployment",
        app.name,
        "--min=2",
        "--max=5",
        "--cpu=70%",
      );
      expect(await reports(app, "ScaledByHPA")).toContain(`HorizontalPodAutoscaler ${app.name}`);
      const requests = [1, 2, 3, 4].map(() => keepOpen(app));
      await reaches(app, 2);
      await app.scale(3);
      await staysAt(app, 3);
      await Promise.all(requests.map((end) => end()));
      await fallsAsleep(app);
      await expectCounts(sb, mark, app, [2, 0]);

      await remove(HPAS, app.name);
      await reports(app, undefined);
      expect((await app.request()).status).toBe(200);
      await waitFor(async () => expect((await counts(app)).slice(0, 3)).toEqual([2, 0, 1]));
      expect((await app.object()).metadata.generation).toBe(1);
    },
  );

  test.concurrent(
    "under the user's ScaledObject it only answers KEDA, and takes over a held request when that goes",
    async () => {
      const app = await appWith();
      const metadata = { httpScaledObject: app.name };
      await sb.apply(ownScaledObject(app, metadata));
      expect(await reports(app, "ScaledByScaledObject")).toContain(`${app.name}-own`);

      const keda = kedaClient(await sb.forward(`shardgate-${shard.name}-scaler.${shard.namespace}.svc:9090`));
      const trigger = { namespace, name: `${app.name}-own`, metadata };
      const answer = app.request();
      try {
        await waitFor(async () => expect(await keda.metrics(trigger)).toMatchObject([{ whole: 1 }]));
        expect(await keda.isActive(trigger)).toBe(true);
      } finally {
        keda.close();
      }
      await staysAt(app, 0, 3000);

      await remove(SCALED_OBJECTS, trigger.name);
      expect((await answer).status).toBe(200);
      await reports(app, undefined);
    },
  );

  test.concurrent(
    "the older of two route objects scales on the traffic of both, and the younger takes over",
    async () => {
      const older = await appWith({ scalingMetric: { concurrency: { targetValue: 2 } } });
      const younger = await secondRoute(older, {}, { replicas: { min: 1 } });
      expect(await reports(younger, "SharedWorkload")).toContain(older.name);
      expect((await younger.request()).status).toBe(200);
      const requests = [older, older, younger, younger].map((app) => keepOpen(app));
      await reaches(older, 2);
      await Promise.all(requests.map((end) => end()));
      await reaches(older, 0);

      await older.delete();
      await reports(younger, undefined);
      await reaches(older, 1);
      await staysAt(older, 1);
    },
  );

  test.concurrent(
    "with skip-scaledobject-creation it routes and counts, and scales only once that is removed",
    async () => {
      const app = await appWith({}, { annotations: { [SKIP]: "true" }, replicas: 1 });
      expect((await app.request()).status).toBe(200);
      const end = keepOpen(app);
      await waitFor(async () => (await gauge("load", app)) > 0);
      await end();
      await staysAt(app, 1);
      await annotate(app, { [SKIP]: null });
      await reaches(app, 0);
    },
  );

  test.concurrent(
    "against someone who keeps resetting replicas it backs off, reports, and still wakes",
    async () => {
      const app = await appWith({}, { replicas: 1, name: "contested" });
      for (let reset = 0; reset < 3; reset++) {
        await reaches(app, 0);
        await app.scale(1);
      }
      expect(await reports(app, "ReplicasContested")).toContain('remove "replicas" from the manifest');
      await shows("contested", app, 1);
      await staysAt(app, 1);

      await app.scale(0);
      await fallsAsleep(app);
      expect((await app.request()).status).toBe(200);
      await expectCounts(sb, mark, app, [0, 0, 0, 1]);
    },
  );

  test.concurrent(
    "an idle route object of another shard soon stops putting a busy workload to sleep",
    async () => {
      const idle = await appWith();
      const busy = await secondRoute(idle, { labels: {} }, { scaledownPeriod: 300 });
      expect(await busy.owner()).toBe("general");
      const load = busy.load({ concurrency: 1, intervalMs: 300 });
      await reports(idle, "ReplicasContested");
      await reaches(idle, 1);
      await staysAt(idle, 1);
      await load.stop();
      await busy.delete();
    },
  );

  test.concurrent("a pause keeps the present count or a given one", async () => {
    const app = await appWith({}, { annotations: { "autoscaling.keda.sh/paused": "true" }, wait: false });
    await reports(app, "Paused");
    await answers(sb, app.host, 503);
    await staysAt(app, 0, 3000);
    await annotate(app, { "autoscaling.keda.sh/paused-replicas": "2" });
    await answers(sb, app.host, app);
    await staysAt(app, 2);
    await annotate(app, { "autoscaling.keda.sh/paused": null, "autoscaling.keda.sh/paused-replicas": null });
    await reaches(app, 0);
    await reports(app, undefined);
    await expectCounts(sb, mark, app, [2, 0]);
  });

  test.concurrent("a workload whose route object is deleted is not left asleep", async () => {
    const app = await appWith();
    await waitFor(
      async () => (await sb.audit.since(mark, { component: "scaler", name: app.name })).length > 0,
    );
    await app.delete();
    await reaches(app, 1);
    await expectCounts(sb, mark, app, [1]);
    await recorded(sb, app, "Released");
  });
});

describe("changing hands", () => {
  test.concurrent(
    "the old shard still wakes an app, and the new one lets it sleep only after the old one has let go",
    async () => {
      const app = await appWith();
      const end = keepOpen(app, await shard.proxy());
      await waitFor(async () => (await app.pods())[0]?.ready === true);
      await app.patch({ metadata: { labels: { tier: null } } });
      await waitFor(async () => (await app.owner()) === "general");
      // Beyond the new shard's stable window and the idle period, although it sees no request.
      await staysAt(app, 1, 14_000);

      await app.scale(0);
      await reaches(app, 1);
      await end();
      await reaches(app, 0);
      await expectCounts(sb, mark, app, [1, 1, 0]);
      const writes = await sb.audit.writesSince(mark, {
        name: app.name,
        resource: "deployments/scale",
        code: 200,
      });
      expect(writes.map((write) => write.shard).slice(-2)).toEqual([shard.name, "general"]);
    },
  );

  test.concurrent("a workload whose route object no shard selects any more is not left asleep", async () => {
    const app = await appWith();
    await app.patch({ metadata: { labels: { released: "true" } } });
    expect(await reports(app, "Unclaimed", "Ready")).toContain("no shard selects");
    await reaches(app, 1);
  });

  test.concurrent("a sleeping app that only moves to another shard stays asleep", async () => {
    const app = await appWith();
    await app.patch({ metadata: { labels: { tier: null } } });
    await waitFor(
      async () => !(`serves.shardgate.dev/${shard.name}` in (await app.object()).metadata.labels!),
    );
    await staysAt(app, 0, 3000);
    await expectCounts(sb, mark, app, []);
  });
});

describe("workloads", () => {
  const target = ({ apiVersion, kind }: Resource, name: string) => ({
    scaleTargetRef: { apiVersion, kind, name },
  });
  const replicasOf = async (resource: Resource, name: string) =>
    (await sb.kube.get<any>(resource, namespace, name)).spec.replicas;

  test.concurrent("a StatefulSet goes from zero to one and back", async () => {
    const name = unique("stateful");
    const app = await appWith(target(STATEFUL_SETS, name), { name, wait: false });
    const { selector, template } = (await sb.kube.get<any>(DEPLOYMENTS, namespace, name)).spec;
    await remove(DEPLOYMENTS, name);
    await sb.kube.create(STATEFUL_SETS, {
      metadata: { namespace, name },
      spec: { replicas: 0, selector, template },
    });
    await app.ready();
    expect((await app.request()).json.pod).toBe(`${name}-0`);
    await waitFor(async () => (await replicasOf(STATEFUL_SETS, name)) === 0);
  });

  test.concurrent("a custom resource is scaled, and never the Deployment that it owns", async () => {
    const name = unique("function");
    const { metadata } = await sb.kube.create<any>(FUNCTIONS, {
      metadata: { namespace, name },
      spec: { replicas: 0 },
    });
    const app = await appWith(target(FUNCTIONS, name), { name });
    const owner = {
      apiVersion: FUNCTIONS.apiVersion,
      kind: FUNCTIONS.kind,
      name,
      uid: metadata.uid,
      controller: true,
    };
    await sb.patch(DEPLOYMENTS, namespace, name, { metadata: { ownerReferences: [owner] } });

    const answer = app.request();
    await waitFor(async () => (await replicasOf(FUNCTIONS, name)) === 1);
    // The test stands in for the function's operator.
    await app.scale(1);
    expect((await answer).status).toBe(200);
    await waitFor(async () => (await replicasOf(FUNCTIONS, name)) === 0);
    expect(await sb.audit.since(mark, { name, resource: "deployments/scale" })).toEqual([]);
  });

  test.concurrent("a write that is undone before any pod has changed is noticed", async () => {
    // No operator runs, so no EndpointSlice ever tells of this workload's count.
    const name = unique("undone");
    await sb.kube.create<any>(FUNCTIONS, { metadata: { namespace, name }, spec: { replicas: 1 } });
    await sb.kube.create<any>(SERVICES, { metadata: { namespace, name }, spec: { ports: [{ port: 8080 }] } });
    await appWith(target(FUNCTIONS, name), { name, workload: false, wait: false });
    await waitFor(async () => expect(await replicasOf(FUNCTIONS, name)).toBe(0));
    await sb.patch(FUNCTIONS, namespace, name, { spec: { replicas: 1 } });
    await waitFor(async () => expect(await replicasOf(FUNCTIONS, name)).toBe(0));
  });

  test.concurrent("a workload that cannot be scaled is a condition that names the remedy", async () => {
    const metadata = { namespace, name: "custom" };
    await sb.kube.create(UNGRANTED, { metadata, spec: { replicas: 0 } });
    await sb.kube.create(FUNCTIONS, { metadata, spec: {} });
    const cases = [
      [
        target(UNGRANTED, "custom"),
        "WorkloadForbidden",
        `{apiGroup: "${group}", resource: ungranteds} to scaling.extraWorkloads`,
      ],
      [target(UNSCALABLE, "custom"), "WorkloadNotScalable", "no /scale subresource"],
      [target(FUNCTIONS, "custom"), "WorkloadNotScalable", ".spec.replicas"],
      [target(kindOf("Typo"), "custom"), "UnknownWorkloadKind", "no kind Typo"],
      [target(DEPLOYMENTS, "absent"), "WorkloadNotFound", "no Deployment absent"],
    ] as const;
    await Promise.all(
      cases.map(async ([spec, reason, remedy]) => {
        expect(await reports(await appWith(spec, { wait: false }), reason, "Ready")).toContain(remedy);
      }),
    );
  });

  test.concurrent("an app with a senseless window is not Ready, but is still woken", async () => {
    const app = await appWith(
      { scalingMetric: { requestRate: { window: "5s", granularity: "1m" } } },
      { wait: false },
    );
    expect(await reports(app, "InvalidSpec", "Ready")).toContain("requestRate.granularity");
    await waitFor(async () => (await app.request()).status === 200);
  });

  test.concurrent("an InterceptorRoute that nothing scales says so", async () => {
    const app = await sb.app({ namespace, kind: "InterceptorRoute", labels: { tier: "isolated" } });
    expect(await reports(app, "NoWorkload")).toContain("shardgate.dev/scale-target");
    await staysAt(app, 0);
    await reports(app, "NoWorkload");
  });

  test.concurrent("a woken app that never gets ready has a condition, an Event and a metric", async () => {
    const app = await appWith({ scaledownPeriod: 300 }, { name: "never-ready" });
    const image = (name: string) =>
      sb.kubectl("-n", namespace, "set", "image", `deployment/${app.name}`, `app=${name}`);
    await image("example.com/no-such-image");
    const answer = app.request();
    await reports(app, "NeverReady");
    await shows("never_ready", app, 1);
    await waitFor(async () =>
      expect(await eventsOf(sb, app)).toContainEqual(
        expect.objectContaining({ reason: "NeverReady", type: "Warning" }),
      ),
    );

    await image("shardgate/echo");
    expect((await answer).status).toBe(200);
    await reports(app, undefined);
    await shows("never_ready", app, 0);
  });

  test.concurrent(
    "an admission policy that refuses a wake-up is reported, and the app wakes once it is gone",
    async () => {
      const app = await appWith({ scaledownPeriod: 300 });
      const metadata = { name: app.name };
      const apiVersion = "admissionregistration.k8s.io/v1";
      const rule = {
        apiGroups: ["apps"],
        apiVersions: ["*"],
        operations: ["UPDATE"],
        resources: ["deployments/scale"],
        resourceNames: [app.name],
      };
      await sb.apply(
        {
          apiVersion,
          kind: "ValidatingAdmissionPolicy",
          metadata,
          spec: {
            matchConstraints: { resourceRules: [rule] },
            validations: [{ expression: "false", message: "change freeze" }],
          },
        },
        {
          apiVersion,
          kind: "ValidatingAdmissionPolicyBinding",
          metadata,
          spec: { policyName: app.name, validationActions: ["Deny"] },
        },
      );
      const dryRun = [
        "patch",
        "deployment",
        app.name,
        "--subresource=scale",
        "--type=merge",
        '--patch={"spec":{"replicas":1}}',
        "--dry-run=server",
      ];
      await waitFor(() => expect(sb.kubectl("-n", namespace, ...dryRun)).rejects.toThrow("change freeze"));

      const answer = app.request();
      expect(await reports(app, "ScaleRefused")).toContain("change freeze");
      await sb.kubectl("delete", "validatingadmissionpolicybinding", app.name);
      expect((await answer).status).toBe(200);
      await reports(app, undefined);
    },
  );
});

test("a restarted scaler keeps what was reported, and writes nothing", async () => {
  const stuck = await appWith({ replicas: { min: 1 } }, { env: { START_DELAY_MS: "600000" } });
  await reports(stuck, "NeverReady");
  await waitFor(async () => {
    const recent = await sb.audit.writesSince(mark, { shard: shard.name });
    expect(Date.now() - recent.at(-1)!.time).toBeGreaterThan(4000);
  });

  const before = await sb.audit.mark();
  await shard.restart("scaler");
  await shows("never_ready", stuck, 1);
  await staysAt(stuck, 1);
  await shows("contested", { name: "contested" }, 1);
  expect(await sb.audit.writesSince(before, { shard: shard.name })).toEqual([]);
});

function customWorkload({ kind, plural }: Resource, scalable: boolean): object {
  const scale = { specReplicasPath: ".spec.replicas", statusReplicasPath: ".status.replicas" };
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      names: { kind, plural },
      scope: "Namespaced",
      versions: [
        { name: "v1", served: true, storage: true, schema, subresources: scalable ? { scale } : {} },
      ],
    },
  };
}
