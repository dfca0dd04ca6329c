import { isDeepStrictEqual } from "node:util";
import type { EnvironmentResource } from "../api/environment.ts";
import { keyOf, namespaceOf, type Key, type KubeObject, type StringMap } from "../api/meta.ts";
import { ownerOf, servingShards, TENANT_LABEL } from "../api/names.ts";
import { type ParsedRoute, parseRoute } from "../api/parse-route.ts";
import { NAMESPACES } from "../api/resources.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { NamespaceScope } from "../kube/namespace-scope.ts";
import { type Index, Store } from "../kube/store.ts";
import { Listeners } from "../runtime/listeners.ts";
import type { AllowedHost } from "../config/selection.ts";
import type { ParsedSpec, ServedRoute, ServedRoutes } from "../model/served-route.ts";
import { checkHosts } from "../model/allowed-hosts.ts";
import { readRecord, type SpecVersion, withSpec } from "../model/last-valid-spec.ts";
import type { Selector } from "../api/shard.ts";
import type { Environment } from "../model/environment.ts";
import type { Peer } from "../model/peer.ts";
import { EnvironmentIndex } from "../model/environment-index.ts";
import { environmentSubject, type Subject, subjectOfMember } from "./assign.ts";
import { isReportedUnclaimed } from "./handover.ts";
import type { Peers } from "./peers.ts";
import { selects, selectsNamespace } from "./selector.ts";

export interface ShardIdentity {
  readonly name: string;
  readonly selector: Selector;
  readonly allowedHosts: readonly AllowedHost[];
}

export interface ShardStores {
  readonly objects: Store<RouteResource>;
  readonly environments?: Store<EnvironmentResource>;
  readonly namespaces: Store<KubeObject>;
  /** One for each namespace in which the shard has objects. They live in the shard's own namespace, out of tenants' reach. */
  readonly namespaceGrants: Store<KubeObject>;
  /** An object is served only once the Services and endpoints of its namespace are known. */
  readonly scope?: NamespaceScope;
}

/** Which route objects one shard selects, owns and serves. All three services see the cluster through it. */
export class ShardView implements ServedRoutes {
  readonly identity: ShardIdentity;
  readonly stores: ShardStores;
  readonly namespaceGrantsOf: Index<KubeObject>;
  readonly environments: EnvironmentIndex;
  readonly #peers: Peers | undefined;
  readonly #parsed = new Map<Key, ParsedSpec & { resource: RouteResource }>();
  readonly #served = new Map<Key, ServedRoute>();
  readonly #listeners = new Listeners<
    [key: Key, now: ServedRoute | undefined, before: ServedRoute | undefined]
  >();

  /** Calls the listener after any change to a cached object, served or not, and when its namespace or Environment changes. */
  readonly onChange = this.#listeners.add;

  constructor(identity: ShardIdentity, stores: ShardStores, peers?: Peers) {
    this.identity = identity;
    this.stores = stores;
    this.namespaceGrantsOf = stores.namespaceGrants.index((grant) => [tenantOf(grant)]);
    this.environments = new EnvironmentIndex(stores.environments ?? new Store(), stores.objects);
    this.#peers = peers;

    this.environments.onChange((_key, members) => members.forEach((key) => this.#update(key)));
    peers?.onChange(() => {
      for (const key of this.environments.store.keys())
        for (const member of this.environments.get(key)?.members ?? []) this.#update(member.key);
    });
    stores.objects.onChange((_now, _before, key) => this.#update(key));
    stores.namespaces.onChange((now, before) => {
      if (now && before && isDeepStrictEqual(now.metadata.labels, before.metadata.labels)) return;
      this.#updateNamespace((now ?? before)?.metadata.name);
    });
    stores.namespaceGrants.onChange((now, before) => {
      for (const namespace of new Set([now, before].map((grant) => grant && tenantOf(grant)))) {
        if (namespace !== undefined && !this.selectsNamespace(namespace)) this.#updateNamespace(namespace);
      }
    });
    stores.scope?.onReady((namespace) => this.#updateNamespace(namespace));
    for (const key of stores.objects.keys()) this.#update(key);
  }

  served(key: Key): ServedRoute | undefined {
    return this.#served.get(key);
  }

  allServed(): MapIterator<ServedRoute> {
    return this.#served.values();
  }

  /** Undefined until the Namespace has been read. */
  namespaceLabels(namespace: string): StringMap | undefined {
    const object = this.stores.namespaces.find(NAMESPACES, "", namespace);
    return object && (object.metadata.labels ?? {});
  }

  selectsNamespace(namespace: string): boolean {
    const { selector } = this.identity;
    const labels = selector.namespaceSelector ? this.namespaceLabels(namespace) : {};
    return labels !== undefined && selectsNamespace(selector, namespace, labels);
  }

  /** What decides which shard should own a route object: its Environment, or the object itself. */
  subjectOf(resource: RouteResource): Subject {
    const environment = this.environments.get(keyOf(resource));
    const parent = environment && this.environments.store.get(environment.key);
    if (!parent) return resource;
    const labels = this.namespaceLabels(environment.namespace) ?? {};
    return subjectOfMember(resource, environmentSubject(parent, environment), labels, this.#peers?.all ?? []);
  }

  selects(resource: Subject): boolean {
    const namespace = namespaceOf(resource);
    return (
      this.selectsNamespace(namespace) &&
      selects(this.identity.selector, resource, this.namespaceLabels(namespace) ?? {})
    );
  }

  /**
   * Whether the ownership labels count in a namespace. Tenants can write them too, so the shard must select it or have a
   * grant.
   */
  trusts(namespace: string): boolean {
    return this.selectsNamespace(namespace) || this.namespaceGrantsOf(namespace).length > 0;
  }

  owns(resource: KubeObject): boolean {
    return ownerOf(resource) === this.identity.name && this.trusts(namespaceOf(resource));
  }

  /** Whether the shard owns the object or still drains it, even if its spec cannot be served. */
  ownsOrDrains(resource: RouteResource): boolean {
    const { name } = this.identity;
    return (
      (ownerOf(resource) === name || servingShards(resource).includes(name)) &&
      this.trusts(namespaceOf(resource))
    );
  }

  /** Whether the shard serves the object, or would if its spec were valid and its namespace ready. */
  wants(resource: RouteResource): boolean {
    // An object without an owner is served too, so that traffic neither waits for a controller nor stops when labels are wiped.
    return (
      this.ownsOrDrains(resource) ||
      (ownerOf(resource) === undefined && this.selects(this.subjectOf(resource)))
    );
  }

  /** Parses an object of the store, at most once for each spec. */
  read(resource: RouteResource): ParsedSpec {
    const key = keyOf(resource);
    const known = this.#parsed.get(key);
    if (known?.resource === resource) return known;

    const last = known?.resource.metadata.uid === resource.metadata.uid ? known : undefined;
    const parsed = last && sameSpec(last.resource, resource) ? last : this.#parse(resource, last?.version);
    if (this.stores.objects.get(key) === resource) this.#parsed.set(key, { ...parsed, resource });
    return parsed;
  }

  #parse(resource: RouteResource, remembered: SpecVersion | undefined): ParsedSpec {
    const { route, problem } = this.#check(resource);
    if (route) return { route, version: { generation: route.generation, spec: resource.spec }, problem };

    const earlier = [readRecord(resource), remembered].filter((version) => version !== undefined);
    for (const version of earlier.sort((a, b) => b.generation - a.generation)) {
      const lastValid = this.#check(withSpec(resource, version)).route;
      if (lastValid) return { route: lastValid, version, problem };
    }
    return { route: undefined, version: undefined, problem };
  }

  #check(resource: RouteResource): ParsedRoute {
    const parsed = parseRoute(resource);
    const hosts = parsed.route?.matches.map(({ host }) => host) ?? [];
    const refusal = checkHosts(this.identity.allowedHosts, namespaceOf(resource), hosts);
    return refusal ? { problem: refusal } : parsed;
  }

  #environmentInForce(member: Key): Pick<ServedRoute, "environment" | "environmentStatus"> | undefined {
    const environment = this.environments.get(member);
    const resource = environment && this.environments.store.get(environment.key);
    return resource && isInForce(environment, resource, this.#peers?.all ?? [])
      ? { environment, environmentStatus: resource.status }
      : undefined;
  }

  #updateNamespace(namespace = ""): void {
    for (const resource of this.stores.objects.inNamespace(namespace)) this.#update(keyOf(resource));
  }

  #update(key: Key): void {
    const resource = this.stores.objects.get(key);
    if (!resource) this.#parsed.delete(key);

    const isReady =
      resource && this.wants(resource) && (this.stores.scope?.use(namespaceOf(resource)) ?? true);
    const route = isReady ? this.read(resource).route : undefined;
    const now = resource &&
      route && { resource, route, owned: this.owns(resource), ...this.#environmentInForce(key) };
    const before = this.#served.get(key);
    if (now) this.#served.set(key, now);
    else this.#served.delete(key);
    this.#listeners.emit(key, now, before);
  }
}

/** Whether a shard wakes the Environment's workloads and puts them to sleep. If none does, its members stand alone. */
export function isInForce(
  { problem }: Environment,
  resource: EnvironmentResource,
  shards: readonly Pick<Peer, "name" | "knowsEnvironments">[],
): boolean {
  const hasOwner = shards.some(
    ({ name, knowsEnvironments }) => knowsEnvironments && name === ownerOf(resource),
  );
  return hasOwner && !problem && !resource.metadata.deletionTimestamp && !isReportedUnclaimed(resource);
}

export function tenantOf(grant: KubeObject): string {
  return grant.metadata.labels?.[TENANT_LABEL] ?? "";
}

function sameSpec({ metadata: a }: RouteResource, { metadata: b }: RouteResource): boolean {
  return a.generation === b.generation && isDeepStrictEqual(a.annotations, b.annotations);
}
