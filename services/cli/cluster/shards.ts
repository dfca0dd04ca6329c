import {
  COMPACT_ANNOTATION,
  type Component,
  componentName,
  isAnnotated,
  SYSTEM_NAMESPACE,
} from "../../../shared/api/names.ts";
import { CONFIG_MAPS, LEASES, SHARDS } from "../../../shared/api/resources.ts";
import type { Shard } from "../../../shared/api/shard.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import type { Config } from "../../../shared/config/schema.ts";
import type { AllowedHost } from "../../../shared/config/selection.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import type { Lease } from "../../../shared/kube/leader-election.ts";
import { toPeer, type Peer } from "../../../shared/model/peer.ts";
import { formatSelector } from "../../../shared/ownership/selector.ts";
import type { Cluster } from "./cluster.ts";

/** A pod's name, null if no one leads, or undefined if the user may not read the Lease. */
export type Leader = string | null | undefined;

export interface InstalledShard extends Peer {
  readonly object: Shard;
  /** Where its release is installed. */
  readonly namespace: string;
  /** The controller pod that leads. */
  readonly leader: Leader;
}

/** A shard with all that decides whether it can take a route object. */
export interface CandidateShard extends Peer {
  /** Undefined if its values cannot be read. */
  readonly allowedHosts: readonly AllowedHost[] | undefined;
}

/** A Lease's times come from a node's clock, and the API server tells its own in whole seconds. */
const CLOCK_SLACK_MS = 3000;

export async function readShards(cluster: Cluster): Promise<InstalledShard[]> {
  const scope = { namespace: SYSTEM_NAMESPACE };
  const objects = await cluster.list<Shard>(SHARDS, scope);
  const leases = await cluster.ifAllowed(
    cluster.list<Lease>(LEASES, scope),
    `list leases in ${SYSTEM_NAMESPACE}`,
    "leaders are unknown",
  );
  const leaderOf = ({ metadata }: Shard): Leader => {
    const name = componentName(metadata.name, "controller");
    const lease = leases?.find((candidate) => candidate.metadata.name === name);
    return leases && holderOf(lease, cluster.now());
  };
  // A shard without a leader does not update its status, so its list of dead peers is ignored.
  const dead = objects.flatMap((shard) => (leaderOf(shard) === null ? [] : (shard.status?.deadPeers ?? [])));
  return objects
    .map((object) => ({
      ...toPeer(object, !dead.includes(object.metadata.name)),
      object,
      namespace: object.spec.proxy.namespace,
      leader: leaderOf(object),
    }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** The component whose Deployment, ServiceAccount and Service run another. */
export function hostOf({ object }: Pick<InstalledShard, "object">, component: Component): Component {
  return isAnnotated(object, COMPACT_ANNOTATION) ? "interceptor" : component;
}

export function pickShard(shards: readonly InstalledShard[], name: string): InstalledShard {
  const shard = shards.find((candidate) => candidate.name === name.toLowerCase().replace(/^shards?\//, ""));
  if (shard) return shard;
  throw new Error(`there is no shard ${JSON.stringify(name)}; ${describeInstalled(shards)}`);
}

export function describeInstalled(shards: readonly InstalledShard[]): string {
  return shards.length > 0
    ? `installed are ${shards.map(({ name }) => name).join(", ")}`
    : "none is installed";
}

export function describeSelector({ selector }: Peer): string {
  return selector ? formatSelector(selector) : "unreadable";
}

/** Null removes the annotation. The patch has no precondition, because the controller writes the status all the time. */
export async function annotateShard(
  kube: KubeClient,
  name: string,
  annotation: string,
  value: string | null,
): Promise<void> {
  const shard = { metadata: { namespace: SYSTEM_NAMESPACE, name } };
  await kube.patch(SHARDS, shard, { metadata: { annotations: { [annotation]: value } } });
}

export async function readScalerLeader(
  cluster: Cluster,
  { name, namespace }: InstalledShard,
): Promise<Leader> {
  const read = cluster.kube.get<Lease>(LEASES, namespace, componentName(name, "scaler"));
  return cluster.ifAllowed(
    read.then((lease) => holderOf(lease, cluster.now())),
    "get leases in the shards' namespaces",
    "the scalers' leaders are unknown",
  );
}

/** The values that the shard's pods run with, as YAML. They may hold a Redis password. */
export async function readValuesText(cluster: Cluster, shard: InstalledShard): Promise<string | undefined> {
  const name = `shardgate-${shard.name}-config`;
  const map = await cluster.kube.get<{ data?: Record<string, string> }>(CONFIG_MAPS, shard.namespace, name);
  return map?.data?.["config.yaml"];
}

/** If the values cannot be read, warns of the consequence and gives undefined. */
export async function readConfig(
  cluster: Cluster,
  shard: InstalledShard,
  consequence: string,
): Promise<Config | undefined> {
  const read = async (): Promise<Config | undefined> => {
    const text = await readValuesText(cluster, shard);
    try {
      return parseConfig(text ?? "");
    } catch {
      const fault = text === undefined ? "has no ConfigMap" : "has values of another version of Shardgate";
      cluster.warn(`shard ${shard.name} ${fault}, so ${consequence}`);
      return undefined;
    }
  };
  return cluster.ifAllowed(read(), `get configmaps in ${shard.namespace}`, consequence);
}

/** A Shard does not publish its allowedHosts, so they are read from its values. */
export function readCandidates(
  cluster: Cluster,
  shards: readonly InstalledShard[],
): Promise<CandidateShard[]> {
  return Promise.all(
    shards.map(async (shard) => {
      const consequence = `the allowedHosts of shard ${shard.name} are not checked`;
      return { ...shard, allowedHosts: (await readConfig(cluster, shard, consequence))?.allowedHosts };
    }),
  );
}

function holderOf(lease: Lease | undefined, now: number): string | null {
  const { holderIdentity, renewTime = "", leaseDurationSeconds = 0 } = lease?.spec ?? {};
  const current = Date.parse(renewTime) + leaseDurationSeconds * 1000 + CLOCK_SLACK_MS > now;
  return (current && holderIdentity?.split("_")[0]) || null;
}
