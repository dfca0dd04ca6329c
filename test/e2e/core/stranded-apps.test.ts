/** Changes after which an app could never wake, sleep or be deleted. */
import { beforeAll, expect, test } from "@jest/globals";
import {
  componentName,
  LAST_VALID_SPEC_ANNOTATION,
  servesLabel,
  servingShards,
} from "../../../shared/api/names.ts";
import { DEPLOYMENTS, NAMESPACES } from "../../../shared/api/resources.ts";
import { unique, useSandbox, waitFor, type ShardRelease } from "../../support/index.ts";
import { answers, reported } from "../../support/ownership.ts";
import { fallsAsleep, SLEEPY } from "../../support/scaling.ts";

const sb = useSandbox();
let shard: ShardRelease;
let namespace: string;
let doomed: string;

beforeAll(async () => {
  [namespace, doomed] = [await sb.namespace("stranded", {}), await sb.namespace("doomed", {})];
  shard = await sb.installShard(unique("last"), {
    selector: { namespaces: [namespace, doomed] },
    allowedHosts: ["*.{namespace}.example.com"],
    handover: { drainPeriod: "1s", gracePeriod: "0s" },
    scaling: { stableWindow: "3s" },
    interceptor: { shutdown: { delay: "1s" } },
  });
});

test("an app sleeps although its manifest came with another shard's labels", async () => {
  const labels = { "shardgate.dev/owner": "team-a", [servesLabel("team-a")]: "true" };
  const app = await sb.app({ namespace, labels, replicas: 1, spec: SLEEPY });
  await fallsAsleep(app);
  expect(servingShards(await app.object())).toEqual([shard.name]);
  await app.remove();
});

test.each([
  ["HostNotAllowed", "www.example.com"],
  ["InvalidSpec", "http://wrong"],
])("after an edit that is %s, the last valid spec stays in force, also in new pods", async (reason, host) => {
  const app = await sb.app({ namespace, spec: SLEEPY });
  const record = async () => (await app.object()).metadata.annotations?.[LAST_VALID_SPEC_ANNOTATION];
  await app.patch({ spec: { hosts: [app.host, host] } });
  await reported(app, reason);
  await waitFor(async () => expect(await record()).toContain(app.host));
  await shard.restart();

  await answers(sb, app.host, app);
  expect((await sb.request("www.example.com", { via: await shard.proxy() })).status).toBe(404);
  expect((await app.httpRoutes()).map(({ spec }) => spec.hostnames)).toEqual([[app.host]]);
  await fallsAsleep(app);
  await app.patch({ spec: { hosts: [app.host] } });
  await app.ready();
  expect(await record()).toBeUndefined();
  await app.remove();
});

test("an uninstall of the last shard waits until every sleeping app has been woken", async () => {
  const command = ["sleep", "600"];
  const apps = await Promise.all(Array.from({ length: 13 }, () => sb.app({ namespace, command })));
  const paused = await sb.app({
    namespace,
    annotations: { "autoscaling.keda.sh/paused": "true" },
    wait: false,
  });
  await reported(paused, "PausedAtZero");
  const scalers = (replicas: number) =>
    sb.patch(DEPLOYMENTS, shard.namespace, componentName(shard.name, "scaler"), { spec: { replicas } });
  const [scaler] = await shard.pods("scaler");
  await scalers(0);
  await sb.kubectl("wait", `pod/${scaler!.name}`, `--namespace=${shard.namespace}`, "--for=delete");

  const uninstall = shard.uninstall();
  await reported(paused, "Unclaimed");
  for (const app of apps)
    expect(await reported(app, "Unclaimed", "Assigned")).toContain("until its scaler has woken the app");
  await scalers(1);
  await uninstall;
  expect(await Promise.all([...apps, paused].map((app) => app.replicas()))).toEqual([
    ...apps.map(() => 1),
    0,
  ]);
  await Promise.all(apps.map((app) => app.remove()));
});

test("the add-on's finalizer does not keep a namespace of a shard on Roles from being deleted", async () => {
  await shard.upgrade({}, { args: ["--no-hooks"] });
  const app = await sb.app({ namespace: doomed });
  await app.patch({ metadata: { finalizers: ["httpscaledobject.http.keda.sh"] } });
  await waitFor(async () => expect((await app.object()).metadata.finalizers).toBeUndefined());
  await sb.kube.delete(NAMESPACES, { metadata: { name: doomed } });
  await waitFor(async () => expect(await sb.kube.get(NAMESPACES, "", doomed)).toBeUndefined());

  await expect(shard.upgrade()).rejects.toThrow(
    `selector.namespaces: there is no namespace ${doomed}; create it first`,
  );
});
