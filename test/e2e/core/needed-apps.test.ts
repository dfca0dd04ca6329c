/** Apps that are in use, or are still starting, although the shard sees no request for them. */
import { beforeAll, describe, expect, test } from "@jest/globals";
import { ALLOW_DIRECT_ROUTES, POOL_KEY_ANNOTATION, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { GRPC_ROUTES, HTTP_ROUTES, SERVICES, type Resource } from "../../../shared/api/resources.ts";
import { pickFromPool } from "../../../shared/ownership/assign.ts";
import { unique, useSandbox, waitFor, type App } from "../../support/index.ts";
import { answers, eventsOf, reported, settledOn } from "../../support/ownership.ts";
import {
  annotate,
  countsWritten,
  expectCounts,
  fallsAsleep,
  reaches,
  reports,
  SLEEPY,
  staysAt,
} from "../../support/scaling.ts";

const sb = useSandbox();
const pool = unique("pool");
const members = [`${pool}-a`, `${pool}-b`];
let namespace: string;
let pooled: string;

beforeAll(async () => {
  [namespace, pooled] = [await sb.namespace("needed"), await sb.namespace("pooled", {})];
  const values = {
    shard: { pool },
    selector: { namespaces: [pooled] },
    handover: { drainPeriod: "1s" },
    scaling: { stableWindow: "3s" },
  };
  await Promise.all(members.map((name) => sb.installShard(name, values)));
});

test.concurrent("a pool keeps a workload's two Services on the shard of the older one", async () => {
  const shardOf = (service: string) => pickFromPool(members, pooled, service)!;
  const admin = Array.from({ length: 50 }, (_, i) => `x${i}`).find(
    (name) => shardOf(name) !== shardOf("shop"),
  )!;
  const shop = await sb.app({ namespace: pooled, name: "shop", spec: SLEEPY });
  const spec = { selector: { app: "shop" }, ports: [{ port: 8080 }] };
  await sb.kube.create(SERVICES, { metadata: { namespace: pooled, name: admin }, spec });
  await shop.request();
  const load = shop.load({ intervalMs: 100 });
  // This request keeps the app in use even if the test's own process stalls for longer than the idle period.
  const inUse = new AbortController();
  const open = shop.request({ path: "/?events=170", timeoutMs: 170_000, signal: inUse.signal });
  const mark = await sb.audit.mark();

  const second = await sb.app({
    namespace: pooled,
    name: admin,
    workload: false,
    spec: { ...SLEEPY, scaleTargetRef: { name: "shop" } },
  });
  await settledOn(second, shardOf("shop"));
  await staysAt(shop, 1);
  expect((await load.stop()).failures).toEqual([]);
  expect(await countsWritten(sb, mark, shop)).toEqual([]);
  inUse.abort();
  await expect(open).rejects.toThrow(/abort/i);
  expect((await shop.object()).metadata.annotations?.[POOL_KEY_ANNOTATION]).toBeUndefined();
  await fallsAsleep(shop);
  await answers(sb, second.host, shop);

  await shop.delete();
  await settledOn(second, shardOf(admin));
});

test.concurrent.each([
  ["a placeholder", { coldStart: { placeholder: { response: { body: "starting" } } } }, 503],
  ["a readiness timeout", { timeouts: { readiness: "1s" } }, 504],
])("with %s, one request starts an app that takes longer than its idle period", async (_, spec, status) => {
  const name = unique("slow");
  const annotations = { "shardgate.dev/scale-target": name, "shardgate.dev/scaledown-period": "3" };
  const app = await sb.app({
    namespace,
    name,
    kind: "InterceptorRoute",
    annotations,
    spec,
    env: { START_DELAY_MS: "10000" },
  });
  const mark = await sb.audit.mark();
  expect((await app.request()).status).toBe(status);
  await waitFor(async () => (await app.pods()).some(({ ready }) => ready));
  await expectCounts(sb, mark, app, [1, 0]);
});

describe("a team's own route", () => {
  /** It opens only /public. */
  const ownRoute = (app: Pick<App, "name" | "host">, name: string, resource: Resource = HTTP_ROUTES) =>
    sb.kube.create(resource, {
      metadata: { namespace, name },
      spec: {
        parentRefs: [{ name: "shared", namespace: SYSTEM_NAMESPACE }],
        hostnames: [app.host],
        rules: [
          {
            matches: resource === HTTP_ROUTES ? [{ path: { value: "/public" } }] : undefined,
            backendRefs: [{ name: app.name, port: 8080 }],
          },
        ],
      },
    });

  test.concurrent.each([
    ["the same", "", "NameTaken"],
    ["another", "-own", "DirectRoute"],
  ])(
    "of %s name keeps the app awake and its other paths closed, until it is deleted",
    async (_, suffix, reason) => {
      const name = unique("routed");
      const host = `${name}.example.com`;
      const route = await ownRoute({ name, host }, name + suffix);
      const app = await sb.app({ namespace, name, host, replicas: 1, spec: SLEEPY, wait: false });
      expect(await reported(app, reason)).toContain(`HTTPRoute ${name + suffix} already sends`);
      expect(await reports(app, "DirectRoute")).toContain(ALLOW_DIRECT_ROUTES);
      await answers(sb, host, app, { path: "/public" });
      await staysAt(app, 1);
      expect([(await app.request({ path: "/admin" })).status, await app.httpRoutes()]).toEqual([404, []]);

      await sb.kube.delete(HTTP_ROUTES, { metadata: { namespace, name: route.metadata.name } });
      await app.ready();
      await fallsAsleep(app);
      expect((await app.request({ path: "/admin" })).status).toBe(200);
    },
  );

  test.concurrent.each<[string, (app: App) => Promise<unknown>]>([
    ["HTTPRoute", (app) => ownRoute({ name: app.name, host: `own.${app.host}` }, `${app.name}-own`)],
    [
      "GRPCRoute",
      (app) => ownRoute({ name: app.name, host: `own.${app.host}` }, `${app.name}-own`, GRPC_ROUTES),
    ],
    ["Service", (app) => sb.patch(SERVICES, namespace, app.name, { spec: { type: "NodePort" } })],
  ])("or an exposed Service wakes a sleeping app, unless the object allows it: %s", async (kind, expose) => {
    const app = await sb.app({ namespace, spec: SLEEPY });
    await expose(app);
    await reaches(app, 1);
    expect(await reports(app, "DirectRoute")).toMatch(new RegExp(`^${kind} ${app.name}`));
    await waitFor(async () =>
      expect((await eventsOf(sb, app)).find(({ reason }) => reason === "Woken")?.message).toMatch(
        /may get requests that cannot wake it$/,
      ),
    );
    await annotate(app, { [ALLOW_DIRECT_ROUTES]: "true" });
    await reaches(app, 0);
    await reports(app, undefined);
  });
});

describe("KEDA's annotation", () => {
  test.concurrent.each([
    ["force-activation", "ActivationForced", 0],
    ["paused-scale-in", "Paused", 2],
  ])("%s keeps an idle app up until it is removed", async (name, reason, replicas) => {
    const annotation = `autoscaling.keda.sh/${name}`;
    const app = await sb.app({ namespace, replicas, spec: SLEEPY, annotations: { [annotation]: "true" } });
    expect(await reports(app, reason)).toContain(annotation);
    await reaches(app, replicas || 1);
    await staysAt(app, replicas || 1);
    await annotate(app, { [annotation]: null });
    await reaches(app, 0);
  });

  test.concurrent("paused-scale-out lets an app fall asleep, and then its visitors get 503", async () => {
    const annotation = "autoscaling.keda.sh/paused-scale-out";
    const app = await sb.app({
      namespace,
      replicas: 1,
      spec: SLEEPY,
      annotations: { [annotation]: "true" },
      wait: false,
    });
    await fallsAsleep(app);
    expect(await reported(app, "PausedAtZero")).toContain(annotation);
    await answers(sb, app.host, 503);
    expect(await app.replicas()).toBe(0);
    await annotate(app, { [annotation]: null });
    await answers(sb, app.host, app);
  });
});
