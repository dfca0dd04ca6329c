/** Objects for which no request would be served. Each must say why in `Ready`, and wherever a user looks. */
import { beforeAll, expect, test } from "@jest/globals";
import { DEPLOYMENTS, SERVICES } from "../../../shared/api/resources.ts";
import { PAUSED_ANNOTATION, PAUSED_REPLICAS_ANNOTATION } from "../../../shared/api/scaling.ts";
import { run } from "../../../tools/sandbox/shell.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { answers, recorded, reported } from "../../support/ownership.ts";
import { annotate, reaches, SLEEPY } from "../../support/scaling.ts";

const sb = useSandbox();
let namespace: string;
/** Its shard names a Gateway that does not exist, and gives up on a start early. */
let lost: string;
let shard: ShardRelease;

beforeAll(async () => {
  [namespace, lost] = [await sb.namespace("unservable"), await sb.namespace("lost", {})];
  shard = await sb.installShard(unique("lost"), {
    selector: { namespaces: [lost] },
    gateway: { parentRefs: [{ name: "misspelt", namespace: "shardgate-system" }] },
    scaling: { startTimeout: "25s" },
  });
});

const PAUSED = { status: 503, text: expect.stringContaining("paused") };

async function expectShown(app: App, reason: string, remedy: string, status = "False"): Promise<void> {
  expect(await reported(app, reason)).toContain(remedy);
  const row = await sb.kubectl("get", app.resource.plural, app.name, `--namespace=${app.namespace}`);
  expect(row).toMatch(new RegExp(`${status} +${reason}`));
  for (const args of [["status"], ["explain", app.name]]) {
    const stdout = await sb.cli(...args, "-n", app.namespace, "-o", "json");
    expect(JSON.parse(stdout).objects).toContainEqual(
      expect.objectContaining({ name: app.name, state: "NotReady", detail: expect.stringContaining(remedy) }),
    );
  }
}

test.concurrent(
  "a Gateway that does not exist shows in the object and the Shard, until it does",
  async () => {
    const app = await sb.app({ namespace: lost, wait: false });
    await expectShown(app, "GatewayMissing", "check that Gateway shardgate-system/misspelt exists");
    await waitFor(async () => expect((await shard.object()).status?.health).toBe("GatewayMissing"));
    const { spec } = JSON.parse(
      await sb.kubectl("get", "gateway/shared", "--namespace=shardgate-system", "--output=json"),
    );
    await sb.apply({
      apiVersion: "gateway.networking.k8s.io/v1",
      kind: "Gateway",
      metadata: { name: "misspelt", namespace: "shardgate-system" },
      spec,
    });
    await app.ready();
    await waitFor(async () => expect((await shard.object()).status?.health).toBe("Healthy"));
  },
);

test.concurrent("a start that fails is still there to read when the app is back at zero", async () => {
  const app = await sb.app({
    namespace: lost,
    spec: SLEEPY,
    annotations: { "shardgate.dev/skip-httproute": "true" },
  });
  const setImage = (image: string) =>
    sb.kubectl("set", "image", `deployment/${app.name}`, `app=${image}`, `--namespace=${lost}`);
  await setImage("shardgate/missing");
  const via = await shard.proxy();
  await expect(app.request({ via, timeoutMs: 1000 })).rejects.toThrow();
  await reported(app, "SlowStart");
  await reaches(app, 0);
  await expectShown(app, "StartFailed", "a bad image");
  await recorded(sb, app, "StartFailed");
  await shard.restart("scaler");
  await shard.leader("scaler");
  await reported(app, "StartFailed");

  await setImage("shardgate/echo");
  expect((await app.request({ via })).status).toBe(200);
  await app.ready();
});

test.concurrent("a selector that rules the workload's pods out is found while the app sleeps", async () => {
  const app = await sb.app({ namespace });
  await sb.patch(SERVICES, namespace, app.name, { spec: { selector: { app: "misspelt" } } });
  await expectShown(app, "SelectorMismatch", "correct the Service's selector");
  await answers(sb, app.host, 500);
  await sb.patch(SERVICES, namespace, app.name, { spec: { selector: { app: app.name } } });
  await app.ready();
  await answers(sb, app.host, app);
});

test.concurrent("a selector with a label that the pods lack is found once they fail to appear", async () => {
  const app = await sb.app({ namespace });
  await sb.patch(SERVICES, namespace, app.name, { spec: { selector: { tier: "misspelt" } } });
  await sb.patch(DEPLOYMENTS, namespace, app.name, { spec: { replicas: 1 } });
  await expect(app.request({ timeoutMs: 1000 })).rejects.toThrow();
  await expectShown(app, "SlowStart", "the Service's selector", "Unknown");
});

const setTargetPort = (app: App, targetPort: string | number) =>
  sb.patch(SERVICES, namespace, app.name, { spec: { ports: [{ name: "http", port: 8080, targetPort }] } });

test.concurrent("a targetPort that no pod names gives 500 once a pod is ready", async () => {
  const app = await sb.app({ namespace });
  await setTargetPort(app, "misspelt");
  expect(await app.request()).toMatchObject({ status: 500, text: expect.stringContaining("misconfigured") });
  await expectShown(app, "TargetPortNotFound", "correct the targetPort");
  await setTargetPort(app, 8080);
  await app.ready();
});

test.concurrent(
  "a targetPort on which no pod listens is found by the requests that wait for it",
  async () => {
    // Without a request timeout, the interceptor would give up connecting after a minute.
    const name = unique("app");
    const settings = {
      annotations: { "shardgate.dev/scale-target": name },
      spec: { timeouts: { request: "10m" } },
    };
    const app = await sb.app({ namespace, name, kind: "InterceptorRoute", ...settings });
    await setTargetPort(app, 8099);
    const held = app.request({ timeoutMs: 600_000 });
    await expectShown(app, "Unreachable", "listens on the Service's targetPort");
    await setTargetPort(app, 8080);
    expect((await held).status).toBe(200);
    await app.ready();
  },
);

test.concurrent("a misspelt annotation names the nearest valid one", async () => {
  const app = await sb.app({
    namespace,
    annotations: { "shardgate.dev/skip-httproutes": "true" },
    wait: false,
  });
  await expectShown(app, "AnnotationIgnored", "The nearest valid annotation is shardgate.dev/skip-httproute");
  await annotate(app, { "shardgate.dev/skip-httproutes": null });
  await app.ready();
});

test.concurrent("an old manifest with host for hosts is refused, even without validation", async () => {
  const spec = { host: "shop.example.com", scaleTargetRef: { name: "shop", service: "shop", port: 80 } };
  const manifest = {
    apiVersion: "http.keda.sh/v1alpha1",
    kind: "HTTPScaledObject",
    metadata: { namespace, name: "old" },
    spec,
  };
  const apply = run(
    sb.layout.bin("kubectl"),
    ["apply", "--validate=false", "--filename=-"],
    JSON.stringify(manifest),
  );
  await expect(apply).rejects.toThrow(/spec\.host.*hosts/);
});

test.concurrent("a held request gets 503 when its app is paused at zero", async () => {
  const app = await sb.app({ namespace, env: { START_DELAY_MS: "600000" } });
  const held = app.request();
  await reaches(app, 1);
  await annotate(app, { [PAUSED_REPLICAS_ANNOTATION]: "0" });
  expect(await held).toMatchObject(PAUSED);
  await expectShown(app, "PausedAtZero", `remove the annotation ${PAUSED_REPLICAS_ANNOTATION}`);
});

test.concurrent(
  "an app that is paused asleep answers 503, and one that is paused while it starts is served",
  async () => {
    const asleep = await sb.app({ namespace });
    await annotate(asleep, { [PAUSED_ANNOTATION]: "true" });
    await reported(asleep, "PausedAtZero");
    expect(await asleep.request()).toMatchObject(PAUSED);

    const starting = await sb.app({ namespace, env: { START_DELAY_MS: "4000" } });
    const held = starting.request();
    await reaches(starting, 1);
    await annotate(starting, { [PAUSED_ANNOTATION]: "true" });
    expect((await held).status).toBe(200);
  },
);

test.concurrent("an ExternalName Service is served", async () => {
  const real = await sb.app({ namespace, replicas: 1 });
  const spec = { type: "ExternalName", externalName: `${real.name}.${namespace}.svc.cluster.local` };
  await sb.kube.create(SERVICES, { metadata: { name: "alias", namespace }, spec });
  const alias = await sb.app({ namespace, name: "alias", kind: "InterceptorRoute", workload: false });
  expect(await alias.request()).toMatchObject({ status: 200, json: { app: real.name } });
});
