/** One simulated cluster: its servers, its shards' pods, and the parts of Kubernetes that act by themselves. */
import { controllerOf } from "../../shared/api/meta.ts";
import {
  type Component,
  componentName,
  COMPONENTS,
  ENVIRONMENTS_ANNOTATION,
  SYSTEM_NAMESPACE,
} from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { SERVICE_NAME_LABEL } from "../../shared/kube/backends.ts";
import { Gateway } from "./cluster/gateway.ts";
import { Traffic } from "./cluster/traffic.ts";
import { Workloads } from "./cluster/workloads.ts";
import { History } from "./history.ts";
import { Random } from "./machine/random.ts";
import { Scheduler } from "./machine/scheduler.ts";
import { Pod } from "./pods.ts";
import type { Blueprint } from "./shards.ts";
import { ApiServer, type Change } from "./stand-ins/api-server.ts";
import { Network } from "./stand-ins/network.ts";
import { Prometheus } from "./stand-ins/prometheus.ts";
import { RedisServer } from "./stand-ins/redis.ts";

export interface Release extends Blueprint {
  readonly name: string;
  /** A compact shard has as many pods as `interceptors`. */
  compact: boolean;
  controllers: number;
  interceptors: number;
  readonly scalers: number;
  /** All its pods are gone, and none is started. */
  lost: boolean;
}

export class Violation extends Error {
  readonly rule: string;

  constructor(rule: string, message: string) {
    super(message);
    this.rule = rule;
  }
}

export class World {
  readonly random: Random;
  readonly scheduler: Scheduler;
  readonly api = new ApiServer();
  readonly network: Network;
  readonly redis: RedisServer;
  readonly prometheus: Prometheus;
  readonly history: History;
  readonly gateway: Gateway;
  readonly workloads: Workloads;
  readonly traffic: Traffic;
  readonly releases = new Map<string, Release>();
  pods: Pod[] = [];
  /** Whether something that bears on traffic has changed since the last check. */
  changed = false;
  /** The least time before the schedule's next action. */
  lullMs = 0;
  /** Someone has scaled a workload whose pods no EndpointSlice shows. */
  hasUnseenCount = false;
  violation: Violation | undefined;
  trace: ((line: string) => void) | undefined;
  #serial = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.scheduler = new Scheduler(this.random);
    this.network = new Network(this.scheduler, this.api);
    this.redis = new RedisServer(this.scheduler);
    this.prometheus = new Prometheus(this.scheduler);
    this.history = new History(this.scheduler, this.api);
    this.gateway = new Gateway(this.scheduler, this.api);
    this.workloads = new Workloads(this.scheduler, this.api);
    this.traffic = new Traffic(this);
    this.api.onChange((change) => {
      if (!["Lease", "Deployment"].includes((change.now ?? change.before).kind)) this.changed = true;
      this.#collectGarbage(change);
    });
  }

  violate(rule: string, message: string): void {
    this.violation ??= new Violation(rule, message);
  }

  routeObjects(namespace?: string): any[] {
    return kinds.ROUTE_RESOURCES.flatMap((resource) =>
      this.api.list(resource, namespace ? { namespace } : undefined),
    );
  }

  /** A write without a precondition, as people make. */
  edit(object: any, changes: object, status = false): void {
    const { namespace, name } = object.metadata;
    this.api.patch({ kind: object.kind, metadata: { namespace, name } }, changes, { status });
  }

  shardObject(name: string): any {
    return this.api.get(kinds.SHARDS, SYSTEM_NAMESPACE, name);
  }

  grantOf(shard: string, namespace: string): any {
    return this.api.get(kinds.REFERENCE_GRANTS, `shard-${shard}`, `shardgate-${shard}.${namespace}`);
  }

  /** The shards that select an object and are not being drained. */
  selecting(object: any): Release[] {
    const namespace = this.api.get(kinds.NAMESPACES, "", object.metadata.namespace);
    return [...this.releases.values()].filter(
      ({ name, selects }) => selects(object, namespace) && !this.shardObject(name).spec.drain,
    );
  }

  isSelectedBy(shard: string | undefined, object: any): boolean {
    return this.selecting(object).some(({ name }) => name === shard);
  }

  /** Whether the shard selects the namespace, that is, an object there with the right labels and annotations. */
  selectsNamespace(shard: string, namespace: string): boolean {
    const object = this.api.get(kinds.NAMESPACES, "", namespace);
    const annotations = { "example.com/track": "canary" };
    return ["web", "isolated"].some((tier) =>
      this.releases.get(shard)?.selects({ metadata: { namespace, labels: { tier }, annotations } }, object),
    );
  }

  install(blueprint: Blueprint): void {
    const { shard, selector } = blueprint.config;
    const { name, priority, pool } = shard;
    const proxy = { namespace: `shard-${name}`, service: componentName(name, "proxy") };
    const spec = { selector: selector.spec, priority, pool, proxy };
    const annotations = { [ENVIRONMENTS_ANNOTATION]: "true" };
    this.api.create(kinds.SHARDS, { metadata: { namespace: SYSTEM_NAMESPACE, name, annotations }, spec });
    const service = componentName(name, "interceptor");
    this.api.create(kinds.ENDPOINT_SLICES, {
      metadata: { namespace: proxy.namespace, name: service, labels: { [SERVICE_NAME_LABEL]: service } },
      addressType: "IPv4",
    });
    const [controllers, interceptors] = [this.random.pick([1, 2, 2]), this.random.pick([1, 1, 2])];
    const scalers = this.random.pick([1, 1, 2]);
    const compact = this.random.chance(0.4);
    this.releases.set(name, { ...blueprint, name, compact, controllers, interceptors, scalers, lost: false });
    this.replacePods();
  }

  uninstall(name: string): void {
    this.kill(this.pods.filter(({ shard }) => shard === name));
    this.releases.delete(name);
    this.api.delete(this.#sliceOf(name));
    this.api.delete(this.shardObject(name));
  }

  kill(pods: readonly Pod[]): void {
    for (const pod of pods) pod.kill();
    for (const pod of pods) if (pod.runs("interceptor")) this.publishEndpoints(pod.shard);
  }

  /** Starts what the Deployments lack, and terminates the pods of the other profile. */
  replacePods(): void {
    this.pods = this.pods.filter(({ dead }) => !dead);
    for (const {
      name,
      config,
      compact,
      lost,
      controllers,
      interceptors,
      scalers,
    } of this.releases.values()) {
      if (lost) continue;
      const own = this.pods.filter((pod) => pod.shard === name);
      for (const pod of own) if (pod.components.length > 1 !== compact) pod.terminate();
      const deployments: [readonly Component[], number][] = compact
        ? [[COMPONENTS, interceptors]]
        : [
            [["controller"], controllers],
            [["interceptor"], interceptors],
            [["scaler"], scalers],
          ];
      const profile = compact ? "compact" : "separate";
      for (const [components, wanted] of deployments) {
        const running = own.filter((pod) => pod.runs(components[0]!) && !pod.terminating);
        for (let i = running.length; i < wanted; i++)
          this.pods.push(new Pod(this, { ...config, profile }, components, ++this.#serial));
      }
    }
  }

  /** Those that get requests. */
  interceptors(shard: string): Pod[] {
    return this.#listed(shard).filter(({ terminating }) => !terminating);
  }

  publishEndpoints(shard: string): void {
    const endpoints = this.#listed(shard).map(({ address, terminating }) => ({
      addresses: [address],
      conditions: { ready: !terminating, terminating },
    }));
    if (this.releases.has(shard)) this.edit(this.#sliceOf(shard), { endpoints });
    this.changed = true;
  }

  #listed(shard: string): Pod[] {
    return this.pods.filter((pod) => pod.shard === shard && pod.router && !pod.dead);
  }

  #sliceOf(shard: string): any {
    return this.api.get(kinds.ENDPOINT_SLICES, `shard-${shard}`, componentName(shard, "interceptor"));
  }

  #collectGarbage({ now, before }: Change): void {
    if (now && before) return;
    this.scheduler.after(this.random.between(1, 300), () => {
      for (const child of [kinds.HTTP_ROUTES, kinds.LEASES, kinds.ENDPOINT_SLICES].flatMap((resource) =>
        this.api.list(resource),
      )) {
        const owner = controllerOf(child);
        const parent = owner && this.api.find(`${owner.kind}/${child.metadata.namespace}/${owner.name}`);
        if (owner && parent?.metadata.uid !== owner.uid) this.api.delete(child);
      }
    });
  }
}
