/** Finds Prometheus for a user who named none. It asks only through the API server, and dials no address that it reads. */
import { isIP } from "node:net";
import type { V1Node, V1Service } from "@kubernetes/client-node";
import { namespaceOf, type KubeObject } from "../../../shared/api/meta.ts";
import { SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SERVICES } from "../../../shared/api/resources.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { type Cluster, ignoreForbidden } from "../cluster/cluster.ts";
import { readShards, readValuesText, type InstalledShard } from "../cluster/shards.ts";
import { ADDRESS_HINT, describeAddress, prefixOf, type ProxiedAddress } from "./address.ts";
import { NODES, Prometheus } from "./prometheus.ts";

/** Other namespaces are not searched, because a tenant could answer from its own with any figures. */
const USUAL_NAMESPACES = [
  "monitoring",
  "prometheus",
  "observability",
  "kube-prometheus-stack",
  SYSTEM_NAMESPACE,
];
/** The names that the Prometheus Operator, kube-prometheus and the community's chart give. */
const USUAL_NAME = /^prometheus(-operated|-k8s)?$|(^|-)prometheus-server$/;
const PROBE_TIMEOUT_MS = 10_000;

/** Gives the first that has a scaler's metrics: of those that the shards use, and then of the usual Services. */
export async function findPrometheus(cluster: Cluster): Promise<Prometheus> {
  const tried = new Set<string>();
  const failures: string[] = [];
  for await (const address of candidates(cluster, failures)) {
    const prometheus = new Prometheus(address, cluster);
    if (tried.has(prometheus.description)) continue;
    tried.add(prometheus.description);
    try {
      const probe = "group(last_over_time(shardgate_scaler_leader[1d]))";
      if ((await prometheus.query(probe, cluster.now() / 1000, PROBE_TIMEOUT_MS)).length > 0)
        return prometheus;
      failures.push(`Prometheus at ${prometheus.description} scrapes no scaler; set serviceMonitor.enabled`);
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  const headline = `found no Prometheus that has the scalers' metrics; for --prometheus, ${ADDRESS_HINT}`;
  throw new Error([headline, ...failures].join("\n  "));
}

/** A place where the user may not look is not worth a warning, since another may have the answer. */
async function* candidates(cluster: Cluster, failures: string[]): AsyncGenerator<ProxiedAddress> {
  const shards = (await readShards(cluster).catch(ignoreForbidden)) ?? [];
  const urls = await Promise.all(shards.map((shard) => readUrl(cluster, shard).catch(ignoreForbidden)));
  for (const [i, { name, namespace }] of shards.entries()) {
    const url = urls[i];
    if (!url) continue;
    const address = serviceAddress(url, namespace) ?? (await nodeAddress(cluster, url));
    if (address) yield address;
    else
      failures.push(
        `shard ${name} uses ${describeAddress({ via: "url", url })}; pass that if you can reach it`,
      );
  }
  for (const namespace of USUAL_NAMESPACES) {
    const services = await cluster
      .list<V1Service & KubeObject>(SERVICES, { namespace })
      .catch(ignoreForbidden);
    for (const service of services ?? []) {
      const ports = service.spec?.ports ?? [];
      const port = (ports.find(({ port: number }) => number === 9090) ?? ports[0])?.port;
      const { name } = service.metadata;
      if (!port || !USUAL_NAME.test(name)) continue;
      yield {
        via: "service",
        namespace: namespaceOf(service),
        name,
        port: String(port),
        https: false,
        prefix: "",
      };
    }
  }
}

async function readUrl(cluster: Cluster, shard: InstalledShard): Promise<URL | null> {
  const values = await readValuesText(cluster, shard);
  try {
    return URL.parse(parseConfig(values ?? "").scaling.activity.prometheusUrl);
  } catch {
    // The values are those of another release.
    return null;
  }
}

/** The Service that a URL names for a pod in the namespace `from`, if it has the form of a Service's name. */
export function serviceAddress(url: URL, from: string): ProxiedAddress | undefined {
  const [, name, namespace = from] =
    /^([-a-z0-9]+)(?:\.([-a-z0-9]+)(?:\.svc(?:\..*)?)?)?$/.exec(url.hostname) ?? [];
  return name ? { via: "service", namespace, name, ...endpointOf(url) } : undefined;
}

/** A URL with a node's address leads to a NodePort, or to a Prometheus in the host's network such as the sandbox's. */
async function nodeAddress(cluster: Cluster, url: URL): Promise<ProxiedAddress | undefined> {
  const ip = url.hostname.replaceAll(/[[\]]/g, "");
  if (!isIP(ip)) return undefined;
  const nodes = await cluster.list<V1Node & KubeObject>(NODES).catch(ignoreForbidden);
  const node = nodes?.find(({ status }) => status?.addresses?.some(({ address }) => address === ip));
  return node && { via: "node", namespace: "", name: node.metadata.name, ...endpointOf(url) };
}

function endpointOf(url: URL): Pick<ProxiedAddress, "port" | "https" | "prefix"> {
  const https = url.protocol === "https:";
  return { port: url.port || (https ? "443" : "80"), https, prefix: prefixOf(url) };
}
