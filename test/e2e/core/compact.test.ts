/** A compact shard runs the same code as any other, so these tests follow each path that is wired differently. */
import { beforeAll, describe, expect, test } from "@jest/globals";
import { componentName } from "../../../shared/api/names.ts";
import { isFrontSlice } from "../../../shared/kube/backends.ts";
import { ENDPOINT_SLICES, type Resource } from "../../../shared/api/resources.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import { PODS } from "../../../shared/kube/pods.ts";
import { credentialsOf } from "../../../tools/sandbox/api.ts";
import { START } from "../../support/audit.ts";
import { startCli } from "../../support/cli.ts";
import { Preview } from "../../support/environment.ts";
import { asleep, frontedApp, FRONTING, WAYS } from "../../support/fronted.ts";
import { type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { kedaClient } from "../../support/keda-client.ts";

const sb = useSandbox();
const name = unique("compact");
let shard: ShardRelease;
let namespace: string;

const ownNamespace = () => sb.namespace("compact", { shard: name });

beforeAll(async () => {
  namespace = await ownNamespace();
  shard = await sb.installShard(name, {
    ...FRONTING,
    profile: "compact",
    compact: { replicas: 1 },
    selector: { namespaceSelector: `shard=${name}` },
    scaling: { ...FRONTING.scaling, chooseVictims: true },
    interceptor: { shutdown: { delay: "2s" } },
  });
});

describe("one process", () => {
  test.concurrent("wakes an app and puts it to sleep, under the scaler's name", async () => {
    const app = await sb.app({ namespace, spec: { scaledownPeriod: 3 } });
    expect(await app.request()).toMatchObject({ status: 200, headers: { "x-keda-http-cold-start": "true" } });
    await asleep(sb, app);
    const writes = await sb.audit.writesSince(START, {
      namespace,
      name: app.name,
      resource: "deployments/scale",
    });
    expect(new Set(writes.map(({ agent }) => agent))).toEqual(new Set(["shardgate-scaler"]));
  });

  test.concurrent.each(WAYS)("stands behind a front Service of the kind %s", async (way) => {
    const fronted = await frontedApp(sb, { way, namespace });
    await fronted.ingress();
    expect((await sb.request(fronted.host)).status).toBe(200);
    await fronted.asleep();
  });

  test.concurrent("wakes an Environment in a namespace that it has not watched before", async () => {
    const preview = await Preview.create(sb, { namespace: await ownNamespace() });
    await waitFor(async () => expect((await preview.object()).status?.state).toBe("Asleep"));
    expect((await preview.web.request()).status).toBe(200);
  });

  test.concurrent("answers KEDA at the scaler's Service", async () => {
    const app = await sb.app({ namespace });
    const keda = kedaClient(await sb.forward(`${componentName(name, "scaler")}.${shard.namespace}.svc:9090`));
    const trigger = { namespace, name: app.name, metadata: { httpScaledObject: app.name } };
    try {
      await app.request();
      await waitFor(async () => expect(await keda.isActive(trigger)).toBe(true));
    } finally {
      keda.close();
    }
  });

  test.concurrent(
    "passes helm test, and shows the command line its queue, its leaders and an app's last request",
    async () => {
      expect(await sb.helm("test", name, `--namespace=${shard.namespace}`)).toMatch(/Phase:\s+Succeeded/);
      const app = await sb.app({ namespace });
      await app.request({ path: "/seen" });
      await waitFor(async () =>
        expect(await sb.cli("explain", app.name, "-n", namespace)).toContain("/seen"),
      );
      const { stdout } = await startCli(sb.kubeconfig, ["doctor", name, "--output=json"]).ended;
      const checks = JSON.parse(stdout).checks.filter((check: any) => check.shard === name);
      expect(checks.length).toBeGreaterThan(3);
      expect(checks.filter(({ result }: any) => result !== "ok")).toEqual([]);
    },
  );

  test.concurrent("is confined by the admission policies", async () => {
    const app = await sb.app({ namespace, replicas: 1, spec: { replicas: { min: 1 } } });
    const pod = await waitFor(async () => (await app.pods())[0] ?? false);
    const slice = await waitFor(
      async () =>
        (await sb.kube.list(ENDPOINT_SLICES, { namespace })).find((each) => !isFrontSlice(each)) ?? false,
    );
    const user = `system:serviceaccount:${shard.namespace}:${componentName(name, "interceptor")}`;
    const { server, ca, authorization } = credentialsOf(sb.kubeconfig);
    const requestOptions = async () => ({ ca, headers: { authorization, "impersonate-user": user } });
    const kube = new KubeClient({ server: new URL(server), namespace, requestOptions }, "test");
    const label = (resource: Resource, target: string) =>
      kube
        .patch(resource, { metadata: { namespace, name: target } }, { metadata: { labels: { by: "shard" } } })
        .finally(() => kube.close());
    await expect(label(PODS, pod.name)).rejects.toThrow(/may change only the annotation/);
    await expect(label(ENDPOINT_SLICES, slice.metadata.name)).rejects.toThrow(
      /may write only EndpointSlices that are managed/,
    );
  });
});

test("it watches Services once, and only where it has objects", async () => {
  const watches = await sb.audit.since(START, { shard: name, verb: "watch", resource: "services" });
  expect(new Set(watches.map(({ component }) => component))).toEqual(new Set(["compact"]));
  const watched = watches.map((watch) => watch.namespace);
  expect(watched).toContain(namespace);
  expect(new Set(watched).size).toBe(2);
  expect(watched).not.toContain("");
});

test("a change of profile and back fails no request to a warm, a sleeping or a fronted app", async () => {
  const warm = await sb.app({ namespace, replicas: 1 });
  const fronted = await frontedApp(sb, { way: "selectorless", namespace });
  await fronted.ingress();
  const loads = [warm.load({ method: "POST", body: "x", path: "/?delay=50" }), sb.load(fronted.host)];
  for (const [profile, pods] of [
    ["separate", 3],
    ["compact", 1],
  ] as const) {
    const cold = [await sb.app({ namespace }), await sb.app({ namespace })];
    await Promise.all(loads.map((load) => load.more(20)));
    await shard.upgrade({ profile }, { wait: false });
    // The old scaler has gone or lost its rights by now, and the new one is still starting.
    expect((await cold[0]!.request()).status).toBe(200);
    await shard.ready();
    await waitFor(async () => {
      const left = await sb.kubectl("get", "pods", `--namespace=${shard.namespace}`, "--output=name");
      expect(left.trim().split("\n")).toHaveLength(pods);
    });
    expect((await cold[1]!.request()).status).toBe(200);
  }
  for (const load of loads) expect((await load.stop()).failures).toEqual([]);
});
