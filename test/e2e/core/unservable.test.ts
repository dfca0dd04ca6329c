/** Targets that no pod would ever answer for, with the EndpointSlices that Kubernetes really makes for them. */
import { beforeAll, expect, test } from "@jest/globals";
import { SERVICES } from "../../../shared/api/resources.ts";
import { PAUSED_ANNOTATION, PAUSED_REPLICAS_ANNOTATION } from "../../../shared/api/scaling.ts";
import { type App, useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();
let namespace: string;
beforeAll(async () => void (namespace = await sb.namespace("unservable")));

const annotate = (app: App, name: string, value: string | null) =>
  app.patch({ metadata: { annotations: { [name]: value } } });
const PAUSED = { status: 503, text: expect.stringContaining("paused") };

test.concurrent("a held request gets 503 when its app is paused at zero", async () => {
  const app = await sb.app({ namespace, env: { START_DELAY_MS: "600000" } });
  const held = app.request();
  await waitFor(async () => (await app.replicas()) === 1);
  await annotate(app, PAUSED_REPLICAS_ANNOTATION, "0");
  expect(await held).toMatchObject(PAUSED);
});

test.concurrent(
  "an app that is paused asleep answers 503, and one that is paused while it starts is served",
  async () => {
    const app = await sb.app({ namespace, env: { START_DELAY_MS: "4000" } });
    await annotate(app, PAUSED_ANNOTATION, "true");
    await waitFor(async () => expect((await app.condition("Scaling"))?.reason).toBe("Paused"));
    expect(await app.request()).toMatchObject(PAUSED);

    await annotate(app, PAUSED_ANNOTATION, null);
    await waitFor(async () => expect((await app.condition("Scaling"))?.reason).not.toBe("Paused"));
    const held = app.request();
    await waitFor(async () => (await app.replicas()) === 1);
    await annotate(app, PAUSED_ANNOTATION, "true");
    expect((await held).status).toBe(200);
  },
);

test.concurrent("a targetPort that no pod has gives 500 once the pod is ready", async () => {
  const app = await sb.app({ namespace });
  const ports = [{ name: "http", port: 8080, targetPort: "misspelt" }];
  await sb.patch(SERVICES, namespace, app.name, { spec: { ports } });
  expect(await app.request()).toMatchObject({ status: 500, text: expect.stringContaining("misconfigured") });
});

test.concurrent("an ExternalName Service is served", async () => {
  const real = await sb.app({ namespace, replicas: 1 });
  const spec = { type: "ExternalName", externalName: `${real.name}.${namespace}.svc.cluster.local` };
  await sb.kube.create(SERVICES, { metadata: { name: "alias", namespace }, spec });
  const alias = await sb.app({ namespace, name: "alias", kind: "InterceptorRoute", workload: false });
  expect(await alias.request()).toMatchObject({ status: 200, json: { app: real.name } });
});
