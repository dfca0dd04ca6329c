/** One simulated cluster: its servers, its shards' pods, and the parts of Kubernetes that act by themselves. */
import { controllerOf } from "../../shared/api/meta.ts";
import { componentName, ENVIRONMENTS_ANNOTATION, SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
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
import { RedisServer } from "./stand-ins/redis.ts";

export interface Release extends Blueprint {
  readonly name: string;
  controllers: number;
  readonly interceptors: number;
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
  violation: Violation | undefined;
  trace: ((line: string) => void) | undefined;
  #serial = 0;

  constructor(seed: number) {
    this.random = new Random(seed);
    this.scheduler = new Scheduler(this.random);
    this.network = new Network(this.scheduler, this.api);
    this.redis = new RedisServer(this.scheduler);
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

  /** The shards that select an object and are not being drained. */
  selecting(object: any): Release[] {
    const namespace = this.api.get(kinds.NAMESPACES, "", object.metadata.namespace);
    return [...this.releases.values()].filter(
      ({ name, selects }) => selects(object, namespace) && !this.shardObject(name).spec.drain,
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
    this.releases.set(name, { ...blueprint, name, controllers, interceptors, scalers, lost: false });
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
    for (const pod of pods) if (pod.component === "interceptor") this.publishEndpoints(pod.shard);
  }

  /** Starts what the Deployments lack. */
  replacePods(): void {
    this.pods = this.pods.filter(({ dead }) => !dead);
    for (const { name, config, lost, controllers, interceptors, scalers } of this.releases.values()) {
      if (lost) continue;
      for (const [component, wanted] of [
        ["controller", controllers],
        ["interceptor", interceptors],
        ["scaler", scalers],
      ] as const) {
        const running = this.pods.filter(
          (pod) => pod.shard === name && pod.component === component && !pod.terminating,
        );
        for (let i = running.length; i < wanted; i++)
          this.pods.push(new Pod(this, config, component, ++this.#serial));
      }
    }
  }

  interceptors(shard: string): Pod[] {
    return this.pods.filter((pod) => pod.shard === shard && pod.router && !pod.dead);
  }

  publishEndpoints(shard: string): void {
    const endpoints = this.interceptors(shard).map(({ address }) => ({
      addresses: [address],
      conditions: { ready: true },
    }));
    if (this.releases.has(shard)) this.edit(this.#sliceOf(shard), { endpoints });
    this.changed = true;
  }

  #sliceOf(shard: string): any {
    return this.api.get(kinds.ENDPOINT_SLICES, `shard-${shard}`, componentName(shard, "interceptor"));
  }

  #collectGarbage({ now, before }: Change): void {
    if (now && before) return;
    this.scheduler.after(this.random.between(1, 300), () => {
      for (const child of [kinds.HTTP_ROUTES, kinds.LEASES].flatMap((resource) => this.api.list(resource))) {
        const owner = controllerOf(child);
        const parent = owner && this.api.find(`${owner.kind}/${child.metadata.namespace}/${owner.name}`);
        if (owner && parent?.metadata.uid !== owner.uid) this.api.delete(child);
      }
    });
  }
}
