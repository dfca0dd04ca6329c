import type { EnvironmentResource } from "../api/environment.ts";
import { namespaceOf, type KubeObject } from "../api/meta.ts";
import {
  ownerOf,
  servesLabel,
  servingShards,
  SHARD_LABEL,
  SYSTEM_NAMESPACE,
  TENANT_LABEL,
  type Component,
} from "../api/names.ts";
import {
  ENVIRONMENTS,
  LEASES,
  NAMESPACES,
  REFERENCE_GRANTS,
  ROUTE_RESOURCES,
  SHARDS,
  TRAFFIC_SPLITS,
  type Resource,
} from "../api/resources.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { Shard } from "../api/shard.ts";
import type { TrafficSplit } from "../api/traffic-split.ts";
import type { Config } from "../config/schema.ts";
import { sourcesIn } from "../kube/backends.ts";
import type { Lease } from "../kube/leader-election.ts";
import type { Watch } from "../kube/watch.ts";
import type { Source } from "../kube/reflector.ts";
import { Informer, type InformerContext } from "../kube/informer.ts";
import { monotonic } from "../runtime/clock.ts";
import { formatLabelSelector } from "../api/label-selector.ts";
import { Liveness } from "./liveness.ts";
import { NamespacePoll, slimNamespace } from "../kube/namespace-poll.ts";
import type { NamespaceScope } from "../kube/namespace-scope.ts";
import { leaseSources, peersToIgnore } from "./peer-leases.ts";
import { Peers, reportedDead } from "./peers.ts";
import { ShardView } from "./shard-view.ts";
import { Splits } from "../model/splits.ts";

export interface ShardInformers {
  readonly view: ShardView;
  readonly shards: Informer<Shard>;
  readonly peers: Peers;
  /** A separate interceptor watches no Leases, so there every shard counts as alive. */
  readonly liveness: Liveness;
  /** Empty in a separate scaler, to which a split's members are route objects like any other. */
  readonly splits: Splits;
  /** Brings a Namespace up to date where those are polled. */
  readonly readNamespace: (name: string) => Promise<void>;
  readonly watches: () => Watch[];
  /** Resolves once everything has been listed, or refused with 403 or 404. */
  readonly waitForCacheSync: () => Promise<void>;
}

/** Each watch is a connection. Beyond this many namespaces, one watch of the whole cluster takes their place. */
const MAX_NAMESPACE_WATCHES = 16;

interface Context extends InformerContext {
  readonly config: Config;
  /** Those that run in this process. */
  readonly components: readonly Component[];
  /** The namespace that the shard is installed in. */
  readonly namespace: string;
}

/**
 * The kind of a shard's namespace grants. With a gateway they are ReferenceGrants. Without one they are empty Leases,
 * which are needed only if a namespace can leave the selector while the shard runs.
 */
export function namespaceGrantResource({ gateway, selector }: Config): Resource | undefined {
  if (gateway.parentRefs.length > 0) return REFERENCE_GRANTS;
  return selector.namespaceSelector ? LEASES : undefined;
}

/** Starts the watches behind a ShardView. Each component watches only what it needs, and is granted only that. */
export function watchShard(context: Context, scope: NamespaceScope): ShardInformers {
  const { config, components, namespace } = context;
  const runs = (...any: Component[]): boolean => any.some((component) => components.includes(component));
  const { selector, allowedHosts } = config;
  const { name } = config.shard;
  const needsNamespaces = runs("controller") || selector.namespaceSelector !== undefined;
  const when = (needed: boolean, sources: Source[]): Source[] => (needed ? sources : []);

  const namespaces = selector.namespaces
    ? new NamespacePoll(context, needsNamespaces ? selector.namespaces : [])
    : new Informer<KubeObject>(context, when(needsNamespaces, [{ resource: NAMESPACES }]), slimNamespace);
  const resource = namespaceGrantResource(config);
  const labelSelector = `${SHARD_LABEL}=${name},${TENANT_LABEL}`;
  const namespaceGrants = new Informer<KubeObject>(
    context,
    when(needsNamespaces, resource ? [{ resource, namespace, labelSelector }] : []),
  );
  const objects = new Informer<RouteResource>(context, objectSources(config, []));
  const shards = new Informer<Shard>(context, [{ resource: SHARDS, namespace: SYSTEM_NAMESPACE }]);
  const leases = new Informer<Lease>(context, []);
  const splitStore = new Informer<TrafficSplit>(
    context,
    when(runs("controller", "interceptor"), sourcesIn(selector.namespaces, TRAFFIC_SPLITS)),
  );
  // A shard may be upgraded before the platform chart brings this CRD.
  const environments = new Informer<EnvironmentResource>(
    context,
    sourcesIn(selector.namespaces, ENVIRONMENTS).map((source) => ({ ...source, optional: true })),
  );

  const liveness = new Liveness(
    leases,
    monotonic,
    config.handover.failoverAfter,
    config.leaderElection.leaseDuration,
  );
  const timesPeers = runs("controller", "scaler");
  const peers = new Peers(shards, timesPeers ? liveness : undefined, name);
  const followPeers = (): void => {
    const watcher = { shard: name, reports: runs("controller") };
    const ignored = peersToIgnore(watcher, peers.all, reportedDead(shards.values()));
    liveness.ignore(ignored);
    leases.setSources(leaseSources(peers.all, ignored));
  };
  if (timesPeers) {
    void shards.waitForCacheSync().then(() => {
      for (const source of [shards, peers]) source.onChange(followPeers);
      followPeers();
    });
  }

  environments.onChange((now) => now && ownerOf(now) === name && scope.use(namespaceOf(now)));
  const stores = { objects, environments, namespaces, namespaceGrants, scope };
  const view = new ShardView({ name, selector, allowedHosts }, stores, peers);

  if (selector.labels) {
    const followGroups = (): void => {
      const withGroups = new Set([...splitStore.values(), ...environments.values()].map(namespaceOf));
      objects.setSources(
        objectSources(
          config,
          [...withGroups].filter((candidate) => view.trusts(candidate)),
        ),
      );
    };
    for (const store of [splitStore, namespaces, namespaceGrants]) store.onChange(followGroups);
    environments.onChange((now, before) => !(now && before) && followGroups());
  }

  // The order matters, because `shards` decides what `leases` watches, and the others what `objects` does.
  const caches = [namespaces, namespaceGrants, shards, leases, splitStore, environments, objects];
  return {
    view,
    shards,
    peers,
    liveness,
    splits: new Splits(splitStore, view, peers),
    readNamespace: async (target) =>
      namespaces instanceof NamespacePoll ? namespaces.read(target) : undefined,
    watches: () => caches.flatMap((cache) => cache.watches).filter((watch) => !watch.absent),
    waitForCacheSync: async () => {
      for (const cache of caches) await cache.waitForCacheSync();
    },
  };
}

/**
 * With a label selector, the API server filters the objects. Two more kinds of watch bring what the shard also needs: the
 * objects that it still serves after their labels changed, and all objects of a namespace that has a split or an Environment.
 */
function objectSources({ shard, selector }: Config, wholeNamespaces: readonly string[]): Source[] {
  const { namespaces, labels } = selector;
  const isWide = !namespaces && wholeNamespaces.length > MAX_NAMESPACE_WATCHES;
  const passes = (object: KubeObject): boolean => servingShards(object).includes(shard.name);
  const served = (resource: Resource): Source[] =>
    sourcesIn(namespaces, resource, servesLabel(shard.name)).map((source) => ({ ...source, passes }));
  return ROUTE_RESOURCES.flatMap((resource) =>
    labels
      ? [
          ...sourcesIn(namespaces, resource, formatLabelSelector(labels)),
          ...served(resource),
          ...sourcesIn(isWide ? undefined : wholeNamespaces, resource),
        ]
      : sourcesIn(namespaces, resource),
  );
}
