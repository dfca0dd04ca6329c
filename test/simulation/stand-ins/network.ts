/** What lies between the pods and the API server: latency, errors, outages, and watches that lag or break. */
import type { Resource } from "../../../shared/api/resources.ts";
import type { CallOptions, Scope } from "../../../shared/kube/client.ts";
import { KubeError } from "../../../shared/kube/error.ts";
import type { Process, Scheduler } from "../machine/scheduler.ts";
import { filterOf, type ApiServer, type Change } from "./api-server.ts";
import { Inbox } from "./inbox.ts";
import { serveRaw, type RawRequest } from "./scale.ts";

/** What the API server has told one reconcile. */
export interface ReconcileLog {
  failed: boolean;
  /** The last version of each object that it read or wrote, by uid. */
  readonly seen: Map<string, any>;
}

export class Network {
  readonly watches = new Map<string, Set<Watch>>();
  /** Write requests other than for Leases, refused ones too. */
  writes: string[] = [];
  maxLatencyMs = 5;
  maxLagMs = 10;
  errorRate = 0;
  down = false;
  /** A kind whose writes an admission policy refuses. */
  refused: string | undefined;
  readonly #logs = new WeakMap<AbortSignal, ReconcileLog>();
  readonly #scheduler: Scheduler;
  readonly #api: ApiServer;

  constructor(scheduler: Scheduler, api: ApiServer) {
    this.#scheduler = scheduler;
    this.#api = api;
    api.onChange((change) => {
      for (const watch of this.watches.get((change.now ?? change.before).kind) ?? []) watch.offer(change);
    });
  }

  /** Draws how slow requests and watches are for a whole schedule. */
  pickDelays(): void {
    const { random } = this.#scheduler;
    this.maxLatencyMs = random.pick([2, 10, 80]);
    this.maxLagMs = random.pick([2, 30, 400]);
  }

  logOf(signal: AbortSignal): ReconcileLog {
    if (!this.#logs.has(signal)) this.#logs.set(signal, { failed: false, seen: new Map() });
    return this.#logs.get(signal)!;
  }

  allWatches(): Watch[] {
    return [...this.watches.values()]
      .flatMap((watches) => [...watches])
      .filter(({ process }) => !process.dead);
  }

  /** Stands in for one pod's KubeClient. */
  client(shard: string, process: Process) {
    const pod = process.name;
    const api = this.#api;
    const write = <T>(
      verb: string,
      { kind }: Resource,
      object: any,
      reconcile: any,
      serve: (target: any, by: any) => T,
    ) =>
      this.#request(reconcile, () => {
        if (kind !== "Lease") this.writes.push(`${pod}: ${verb} ${kind} ${object.metadata.name}`);
        if (kind === this.refused) throw new KubeError(403, "Forbidden", "a policy denied the request");
        return serve({ ...object, kind }, { shard, pod, process, reconcile });
      });
    const request = this.#request.bind(this);
    return {
      get: (resource: Resource, namespace: string, name: string, { signal }: CallOptions = {}) =>
        request(signal, () => api.get(resource, namespace, name)),
      list: (resource: Resource, scope: Scope, signal?: AbortSignal) =>
        request(signal, () => api.list(resource, scope)),
      async *pages(resource: Resource, scope: Scope, signal: AbortSignal) {
        yield await request(signal, () => ({
          items: api.list(resource, scope),
          resourceVersion: `${api.version}`,
        }));
      },
      watch: (resource: Resource, scope: Scope, version: string, signal: AbortSignal) =>
        this.#watch(resource, scope, Number(version), signal),
      create: (resource: Resource, object: any, { signal }: CallOptions = {}) =>
        write("create", resource, object, signal, (_, by) =>
          resource.kind === "Event" ? object : api.create(resource, object, by),
        ),
      patch: (resource: Resource, object: any, changes: object, { subresource, signal }: CallOptions = {}) =>
        write("patch", resource, object, signal, (target, by) =>
          api.patch(target, changes, { status: subresource === "status", by }),
        ),
      delete: (resource: Resource, object: any, { signal }: CallOptions = {}) =>
        write("delete", resource, object, signal, (target, by) => api.delete(target, by)),
      call: (raw: RawRequest) =>
        request(raw.signal, () => {
          if (raw.method !== "GET") this.writes.push(`${pod}: ${raw.method} ${raw.path}`);
          return serveRaw(api, raw, { shard, pod, process, reconcile: raw.signal });
        }),
    };
  }

  #request<T>(signal: AbortSignal | undefined, serve: () => T): Promise<T> {
    const { random } = this.#scheduler;
    const answer = (): T => {
      const reconcile = signal && this.logOf(signal);
      const fail = (error: Error): never => {
        if (reconcile) reconcile.failed = true;
        throw error;
      };
      if (this.down) fail(new Error("ECONNREFUSED"));
      if (random.chance(this.errorRate / 2)) fail(new KubeError(500, "InternalError", "etcd is busy"));
      const result: any = serve();
      if (random.chance(this.errorRate / 2)) fail(new Error("the answer was lost"));
      if (result?.metadata?.uid) reconcile?.seen.set(result.metadata.uid, result);
      return result;
    };
    return this.#scheduler.call(0.2 + random.next() ** 2 * this.maxLatencyMs, answer, signal);
  }

  async #watch(resource: Resource, scope: Scope, version: number, signal: AbortSignal): Promise<Watch> {
    await this.#request(signal, () => {});
    const peers = this.watches.get(resource.kind) ?? new Set();
    const watch = new Watch(this.#scheduler, resource.kind, filterOf(scope), () => this.maxLagMs);
    this.watches.set(resource.kind, peers.add(watch));
    watch.onEnd = () => peers.delete(watch);
    signal.addEventListener("abort", () => watch.end());
    for (const change of this.#api.changesSince(resource, version)) watch.offer(change);
    return watch;
  }
}

/** Its events come in order, each after a delay of its own. */
export class Watch {
  readonly process: Process;
  readonly kind: string;
  /** No event arrives before this time. */
  silentUntil = 0;
  onEnd = (): void => {};
  readonly #scheduler: Scheduler;
  readonly #passes: (object: any) => boolean;
  readonly #maxLagMs: () => number;
  readonly #arrived = new Inbox<object>();

  constructor(scheduler: Scheduler, kind: string, passes: (object: any) => boolean, maxLagMs: () => number) {
    this.process = scheduler.current;
    this.kind = kind;
    this.#scheduler = scheduler;
    this.#passes = passes;
    this.#maxLagMs = maxLagMs;
  }

  offer({ version, now, before }: Change): void {
    if (this.process.dead) return this.onEnd();
    const was = before !== undefined && this.#passes(before);
    if (now && this.#passes(now)) this.#send({ type: was ? "MODIFIED" : "ADDED", object: now });
    else if (was) {
      const metadata = { ...before.metadata, resourceVersion: String(version) };
      this.#send({ type: "DELETED", object: { ...before, metadata } });
    }
  }

  /** With 410 the client must list again. */
  end(code?: number): void {
    this.onEnd();
    this.#scheduler.after(
      0,
      () => this.#arrived.put(code ? { type: "ERROR", object: { code } } : undefined),
      this.process,
    );
  }

  [Symbol.asyncIterator](): AsyncGenerator<object> {
    return this.#arrived[Symbol.asyncIterator]();
  }

  #send(event: object): void {
    const { now, random } = this.#scheduler;
    this.silentUntil = Math.max(this.silentUntil + 1e-3, now + random.next() ** 3 * this.#maxLagMs());
    this.#scheduler.after(this.silentUntil - now, () => this.#arrived.put(event), this.process);
  }
}
