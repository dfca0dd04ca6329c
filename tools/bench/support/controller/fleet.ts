/** Many sleeping apps, and what it takes to watch a controller work through them. */
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { StringMap } from "../../../../shared/api/meta.ts";
import { ENDPOINT_SLICES, HTTP_SCALED_OBJECTS, SERVICES } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import { findCondition } from "../../../../shared/kube/conditions.ts";
import { Informer } from "../../../../shared/kube/informer.ts";
import type { Pod } from "../../../../test/support/pod.ts";
import { DEPLOYMENTS } from "../../../../test/support/resources.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";
import type { ShardRelease } from "../../../../test/support/shard.ts";
import { waitFor } from "../../../../test/support/wait.ts";
import { cpuMs, memoryMiB } from "../usage.ts";

const CLIENTS = 16;
const ACCEPTED = {
  type: "Accepted",
  status: "True",
  reason: "Accepted",
  message: "",
  lastTransitionTime: "2026-01-01T00:00:00Z",
};
export const COMPONENTS = ["controller", "interceptor", "scaler"] as const;

export async function forEachApp(count: number, act: (name: string) => Promise<unknown>): Promise<void> {
  let next = 0;
  const client = async () => {
    while (next < count) await act(`app-${next++}`);
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
}

/**
 * Stops what would otherwise take most of the machine: the controller manager, for the Deployments, and Traefik, which
 * rebuilds all its routes for each new one. No pod can be made after this, but those that exist can be stopped and started.
 * HTTPRoutes to the Gateway `none` get a status by default, or else each object would soon report that Gateway missing.
 */
export async function quieten(sb: Sandbox): Promise<void> {
  for (const name of ["kube-controller-manager", "traefik", "prometheus"] as const)
    await sb.program(name).stop();
  const parent = { parentRef: { name: "none" }, controllerName: "example.com/none", conditions: [ACCEPTED] };
  const path = "/spec/versions/0/schema/openAPIV3Schema/properties/status/default";
  const patch = JSON.stringify([{ op: "add", path, value: { parents: [parent] } }]);
  await sb.kubectl("patch", "crd/httproutes.gateway.networking.k8s.io", "--type=json", `--patch=${patch}`);
}

/** A Deployment at zero for each app, its Service, and the empty EndpointSlice that the controller manager would add. */
export function createWorkloads(
  sb: Sandbox,
  namespace: string,
  count: number,
  { headless = true } = {},
): Promise<void> {
  return forEachApp(count, async (name) => {
    const labels = { app: name };
    const template = {
      metadata: { labels },
      spec: { containers: [{ name: "app", image: "shardgate/echo" }] },
    };
    const metadata = { namespace, name };
    await sb.kube.create<any>(DEPLOYMENTS, {
      metadata,
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    });
    await sb.kube.create<any>(SERVICES, {
      metadata,
      spec: { clusterIP: headless ? "None" : undefined, selector: labels, ports: [{ port: 8080 }] },
    });
    await sb.kube.create<any>(ENDPOINT_SLICES, {
      metadata: { ...metadata, labels: { "kubernetes.io/service-name": name } },
      addressType: "IPv4",
    });
  });
}

export function createRouteObject(
  sb: Sandbox,
  namespace: string,
  name: string,
  marks: StringMap = {},
): Promise<any> {
  return sb.kube.create<any>(HTTP_SCALED_OBJECTS, {
    metadata: { namespace, name, labels: marks, annotations: marks },
    spec: {
      hosts: [`${name}.${namespace}.example.com`],
      scaleTargetRef: { name, service: name, port: 8080 },
    },
  });
}

export function createRouteObjects(
  sb: Sandbox,
  namespace: string,
  count: number,
  marks?: StringMap,
): Promise<void> {
  return forEachApp(count, (name) => createRouteObject(sb, namespace, name, marks));
}

/** Resolves once `count` objects are Ready with a message that contains `message`. */
export function untilReady(
  sb: Sandbox,
  namespaces: readonly string[],
  count: number,
  message = "",
): Promise<void> {
  return untilAll(sb, namespaces, count, ({ status }) => {
    const condition = findCondition(status?.conditions, "Ready");
    return condition?.status === "True" && condition.message.includes(message);
  });
}

/** Resolves once `count` objects have passed a test. It watches, since polling would load the server. */
export async function untilAll(
  sb: Sandbox,
  namespaces: readonly string[],
  count: number,
  passes: (object: RouteResource) => boolean,
): Promise<void> {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(900_000)]);
  const passed = new Set<string>();
  const cache = new Informer<RouteResource>(
    sb.informerContext(signal),
    namespaces.map((namespace) => ({ resource: HTTP_SCALED_OBJECTS, namespace })),
  );
  await new Promise<void>((resolve, reject) => {
    signal.addEventListener("abort", () =>
      reject(new Error(`only ${passed.size} of ${count} objects got there`)),
    );
    cache.onChange((object, _before, key) => {
      if (object && passes(object) && passed.add(key).size === count) resolve();
    });
  }).finally(() => stop.abort());
}

/** The API server's own count of writes to anything but Leases, by anyone. */
export async function writeCount(sb: Sandbox): Promise<number> {
  const series = (await sb.kubectl("get", "--raw=/metrics")).matchAll(
    /^apiserver_request_total\{(.*)\} (\S+)$/gm,
  );
  const isWrite = (labels: string) =>
    /verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(labels) &&
    !/resource="(leases|pods|serviceaccounts)"/.test(labels);
  return series.reduce((sum, [, labels, value]) => sum + (isWrite(labels!) ? Number(value) : 0), 0);
}

/** The count once it has stood still for three seconds. */
export async function finalWriteCount(sb: Sandbox): Promise<number> {
  for (let last = await writeCount(sb); ;) {
    await sleep(3000);
    const now = await writeCount(sb);
    if (now === last) return now;
    last = now;
  }
}

export async function onePodEach(shard: ShardRelease): Promise<Record<(typeof COMPONENTS)[number], Pod>> {
  const [controller, interceptor, scaler] = await Promise.all(
    COMPONENTS.map(async (each) => (await shard.pods(each))[0]!),
  );
  return { controller: controller!, interceptor: interceptor!, scaler: scaler! };
}

/** Percent of one core that the pods use together over some seconds. */
export async function cpuPercent(pods: readonly Pod[], seconds: number): Promise<number> {
  const used = () => pods.reduce((sum, pod) => sum + cpuMs(pod.pid()), 0);
  const before = used();
  await sleep(seconds * 1000);
  return (used() - before) / (seconds * 10);
}

/** Waits for two seconds in which the pods together use less than a tenth of a core. */
export async function untilQuiet(pods: readonly Pod[]): Promise<void> {
  await waitFor(async () => (await cpuPercent(pods, 2)) < 10, { timeoutMs: 600_000 });
}

export function memoryOf(name: string, pod: Pod): Record<string, number> {
  return {
    [`${name}: resident (MiB)`]: memoryMiB(pod.pid()),
    [`${name}: at its peak (MiB)`]: memoryMiB(pod.pid(), "VmHWM"),
    [`${name}: of that, private (MiB)`]: memoryMiB(pod.pid(), "RssAnon"),
  };
}

export function receivedKiB(pod: Pod): number {
  return Number(/eth0:\s*(\d+)/.exec(readFileSync(`/proc/${pod.pid()}/net/dev`, "utf8"))?.[1]) / 1024;
}
