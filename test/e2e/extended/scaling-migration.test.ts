/** A cluster as the add-on leaves it. test/e2e/peers migrates from the running add-on. */
import { beforeAll, expect, test } from "@jest/globals";
import { controlledBy } from "../../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { Mark } from "../../support/audit.ts";
import { type App, unique, useSandbox, waitFor } from "../../support/index.ts";
import { kedaClient } from "../../support/keda-client.ts";
import { ADD_ON_ADMIN, ADD_ON_PROXY, ADD_ON_SCALER } from "../../support/peers.ts";
import {
  expectCounts,
  ownScaledObject,
  reaches,
  scaledObjectOf,
  SLEEPY,
  staysAt,
} from "../../support/scaling.ts";

const sb = useSandbox();
let namespace: string;
let home: string;
let via: string;
let mark: Mark;
let asleep: App, stillOnAddOn: App, halfDeleted: App, withOwn: App;

/** Answers as one of the add-on's interceptors does while a request for the app is open. */
const countsServer = (id: string) =>
  `require("node:http").createServer((_, response) => response.end(JSON.stringify({ "${id}": { Concurrency: 1, RequestCount: 1 } }))).listen(9090)`;

async function leftByAddOn(options: { replicas?: number } = {}): Promise<App> {
  const app = await sb.app({ namespace, spec: SLEEPY, wait: false, ...options });
  const object = await app.patch({ metadata: { finalizers: ["httpscaledobject.http.keda.sh"] } });
  const ready = {
    type: "Ready",
    status: "True",
    reason: "Reconciled",
    message: "ScaledObject created and configured",
  };
  const conditions = [{ ...ready, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z" }];
  await sb.kube.patch(app.resource, object, { status: { conditions } }, { subresource: "status" });
  const { spec } = ownScaledObject(
    app,
    { scalerAddress: `${ADD_ON_SCALER}.${home}:9090`, httpScaledObject: app.name },
    { pollingInterval: 15, advanced: { restoreToOriginalReplicaCount: true } },
  );
  const ownerReferences = [{ ...controlledBy(object), blockOwnerDeletion: true }];
  await sb.kube.create(SCALED_OBJECTS, { metadata: { namespace, name: app.name, ownerReferences }, spec });
  return app;
}

beforeAll(async () => {
  [namespace, home] = await Promise.all([sb.namespace("migrated", {}), sb.namespace("keda", {})]);
  [asleep, stillOnAddOn, halfDeleted] = await Promise.all([
    leftByAddOn(),
    leftByAddOn({ replicas: 1 }),
    leftByAddOn(),
  ]);
  await halfDeleted.delete();
  withOwn = await sb.app({ namespace, kind: "InterceptorRoute", wait: false });

  const labels = { app: ADD_ON_ADMIN };
  const metadata = { namespace: home, name: ADD_ON_ADMIN, labels };
  const command = ["node", "--eval", countsServer(`${namespace}/${stillOnAddOn.name}`)];
  await sb.apply(
    ownScaledObject(withOwn, {
      scalerAddress: `${ADD_ON_SCALER}.${home}:9090`,
      interceptorRoute: withOwn.name,
    }),
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { selector: labels, ports: [{ name: "admin", port: 9090 }] },
    },
    {
      apiVersion: "v1",
      kind: "Pod",
      metadata,
      spec: {
        terminationGracePeriodSeconds: 1,
        containers: [{ name: "main", image: "shardgate/host", command }],
      },
    },
  );

  mark = await sb.audit.mark();
  const values = {
    selector: { namespaces: [namespace] },
    gateway: { parentRefs: [] },
    interceptor: { service: { name: ADD_ON_PROXY } },
    scaler: { service: { name: ADD_ON_SCALER } },
    scaling: { addOnInterceptors: ADD_ON_ADMIN },
  };
  await sb.installShard(unique("successor"), values, { namespace: home });
  via = `http://${await sb.forward(`${ADD_ON_PROXY}.${home}.svc:8080`)}`;
});

test.concurrent(
  "an HTTPScaledObject is served under the old Service name, publishes nothing, and can be deleted",
  async () => {
    await waitFor(async () => (await asleep.condition())?.reason === "Served");
    expect((await asleep.request({ via })).json.app).toBe(asleep.name);
    await reaches(asleep, 0);
    expect(await scaledObjectOf(sb, asleep)).toBeUndefined();
    expect(await asleep.httpRoutes()).toEqual([]);
    await asleep.delete();
    await waitFor(() => expect(asleep.object()).rejects.toThrow("there is no"));
  },
);

test.concurrent("a deletion that hung on the add-on's finalizer ends", async () => {
  await waitFor(() => expect(halfDeleted.object()).rejects.toThrow("there is no"));
});

test.concurrent("the user's ScaledObject is untouched, and answered at its old address", async () => {
  const keda = kedaClient(await sb.forward(`${ADD_ON_SCALER}.${home}.svc:9090`));
  const trigger = { namespace, name: `${withOwn.name}-own`, metadata: { interceptorRoute: withOwn.name } };
  const { messages } = keda.streamIsActive(trigger);
  const answer = withOwn.request({ via });
  await waitFor(() => messages.length > 0).finally(() => keda.close());
  await withOwn.scale(1);
  expect((await answer).status).toBe(200);
  expect(await sb.audit.writesSince(mark, { name: trigger.name })).toEqual([]);
});

test.concurrent("an app whose traffic still passes through the add-on stays up until that ends", async () => {
  await waitFor(async () => (await scaledObjectOf(sb, stillOnAddOn)) === undefined);
  await staysAt(stillOnAddOn, 1);
  await sb.kubectl("-n", home, "delete", "pod", ADD_ON_ADMIN);
  await reaches(stillOnAddOn, 0);
  await expectCounts(sb, mark, stillOnAddOn, [0]);
});
