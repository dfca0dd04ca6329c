import type { EnvironmentResource } from "../../shared/api/environment.ts";
import { type Key, keyOf } from "../../shared/api/meta.ts";
import { ownerOf } from "../../shared/api/names.ts";
import { scaledKeys } from "../../shared/kube/autoscalers.ts";
import {
  type EndpointSlice,
  isFrontSlice,
  serviceOfSlice,
  slicesByService,
} from "../../shared/kube/backends.ts";
import type { Index } from "../../shared/kube/store.ts";
import { compareVersions } from "../../shared/kube/version.ts";
import { appKeyOf } from "../../shared/model/app.ts";
import { type Environment, mayHaveSleepers, type Step } from "../../shared/model/environment.ts";
import { isLive } from "../../shared/model/writer.ts";
import { isReportedUnclaimed } from "../../shared/ownership/handover.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { Listeners } from "../../shared/runtime/listeners.ts";
import { MultiMap } from "../../shared/runtime/multimap.ts";
import { type AppTracker, type Caches, isSynced } from "./app-tracker.ts";
import type { MetricCollector } from "./collector/metric-collector.ts";
import { completeSince } from "./collector/windows.ts";
import { observeEnvironment, type StepFacts, stepsWithSaved } from "./policy/environment/observe.ts";
import type { ObservedEnvironment } from "./policy/environment/observed.ts";
import { ScaleCache } from "./policy/scale-cache.ts";

/** What every scaler replica keeps for one Environment. */
export interface TrackedEnvironment {
  environment: Environment;
  /** The later of what the watch brought and what a write of ours returned. */
  resource: EnvironmentResource;
  /** Set once it is gone. Without a finalizer that may be while it sleeps, and `resource` is then the last record of its counts. */
  deleted: boolean;
  /** By workload, for those that no route object scales. */
  readonly caches: Map<string, ScaleCache>;
}

/** Follows the Environments that the shard owns or serves a member of, and observes one on demand. */
export class EnvironmentTracker {
  readonly #caches: Caches;
  readonly #apps: AppTracker;
  readonly #collector: MetricCollector;
  readonly #wakeOnRelease: boolean;
  readonly #slicesOf: Index<EndpointSlice>;
  readonly #tracked = new Map<Key, TrackedEnvironment>();
  /** By the keys of their workloads, and by their Services as `namespace/name`. */
  readonly #byTarget = new MultiMap<string, TrackedEnvironment>();
  readonly #changed = new Listeners<[tracked: TrackedEnvironment]>();
  readonly #removed = new Listeners<[tracked: TrackedEnvironment]>();

  readonly onChange = this.#changed.add;
  readonly onRemoved = this.#removed.add;

  constructor(caches: Caches, apps: AppTracker, collector: MetricCollector, wakeOnRelease: boolean) {
    const { view, slices, directRoutes, autoscalers } = caches;
    this.#caches = caches;
    this.#apps = apps;
    this.#collector = collector;
    this.#wakeOnRelease = wakeOnRelease;
    this.#slicesOf = slicesByService(slices);

    view.environments.onChange((key) => this.#update(key));
    view.onChange((key) => this.#updateOf(key));
    apps.onChange(({ app }) => app.routes.forEach(({ key }) => this.#updateOf(key)));
    for (const store of [view.stores.namespaces, view.stores.namespaceGrants])
      store.onChange(() =>
        view.environments.store.keys().forEach((key) => this.#tracked.has(key) || this.#update(key)),
      );
    slices.onChange((now, before) => {
      const slice = now ?? before;
      if (slice && !isFrontSlice(slice)) this.#podsChanged(serviceOfSlice(slice));
    });
    directRoutes.onChange((service) => this.#targetChanged(service));
    autoscalers.onChange((autoscaler) => scaledKeys(autoscaler).forEach((key) => this.#targetChanged(key)));
    for (const key of view.environments.store.keys()) this.#update(key);
  }

  all(): MapIterator<TrackedEnvironment> {
    return this.#tracked.values();
  }

  /** Takes the key of an Environment or of a member. */
  get(key: Key): TrackedEnvironment | undefined {
    return this.#tracked.get(this.#caches.view.environments.get(key)?.key ?? "");
  }

  /** A workload that a route object scales shares that App's cache, so that neither takes the other's write for a stranger's. */
  cacheOf({ caches }: TrackedEnvironment, { key }: Step): ScaleCache {
    const scaled = this.#apps.get(key);
    if (scaled?.app.settings) {
      caches.delete(key);
      return scaled.cache;
    }
    if (!caches.has(key)) caches.set(key, new ScaleCache());
    return caches.get(key)!;
  }

  observe(tracked: TrackedEnvironment, isLeader: boolean): ObservedEnvironment {
    const { view } = this.#caches;
    const { environment, resource } = tracked;
    const { status = {}, metadata } = resource;
    const now = monotonic();
    const members = environment.members.map(({ key }) => {
      const [object, route] = [view.stores.objects.get(key), view.served(key)?.route];
      return { key, owner: object && ownerOf(object), app: route && this.#apps.get(appKeyOf(route))?.app };
    });
    const facts = {
      shard: view.identity.name,
      environment,
      status,
      steps: stepsWithSaved(environment, status).map((step) => this.#stepFacts(tracked, step)),
      members,
      synced: isSynced(this.#caches, environment.namespace),
    };
    const seenSince = members.map(({ app }) => (app ? completeSince(this.#collector, app, now) : Infinity));
    return {
      ...observeEnvironment(facts),
      environment,
      status,
      generation: metadata.generation,
      deletedAt: metadata.deletionTimestamp ? Date.parse(metadata.deletionTimestamp) : undefined,
      role: this.#roleOf(tracked, isLeader),
      activity: this.#collector.activity(
        members.map(({ key }) => key),
        now,
      ),
      completeSince: Math.max(...seenSince),
      now,
      wallNow: Date.now(),
    };
  }

  /** Takes a version of the resource, unless a later one is known. */
  accept(tracked: TrackedEnvironment, resource: EnvironmentResource): void {
    if (compareVersions(resource.metadata.resourceVersion, tracked.resource.metadata.resourceVersion) <= 0)
      return;
    tracked.resource = resource;
  }

  #roleOf(
    { environment, resource, deleted }: TrackedEnvironment,
    isLeader: boolean,
  ): ObservedEnvironment["role"] {
    const leads = isLeader && this.#caches.view.owns(resource);
    if (deleted) return "standDown";
    const isUnclaimed = isReportedUnclaimed(resource);
    const mustWake =
      environment.problem || resource.metadata.deletionTimestamp || (isUnclaimed && this.#wakeOnRelease);
    // A route object that seems to be missing may only not have been listed yet.
    if (environment.problem && !isSynced(this.#caches, environment.namespace)) return undefined;
    if (mustWake) return leads ? "standDown" : undefined;
    if (isUnclaimed || ownerOf(resource) === undefined) return undefined;
    return leads ? "lead" : "wake";
  }

  #stepFacts(tracked: TrackedEnvironment, step: Step): StepFacts {
    const { directRoutes, autoscalers } = this.#caches;
    const service = serviceKeyOf(step);
    return {
      step,
      cache: this.cacheOf(tracked, step),
      app: this.#apps.get(step.key)?.app,
      serviceExists: service !== undefined && directRoutes.service(service) !== undefined,
      slices: service === undefined ? [] : this.#slicesOf(service),
      directRoutes: service === undefined ? [] : directRoutes.to(service),
      scaledObjects: autoscalers.of(step.key).scaledObjects.filter(isLive),
    };
  }

  #updateOf(routeKey: Key): void {
    const environment = this.#caches.view.environments.get(routeKey);
    if (environment) this.#update(environment.key);
  }

  #update(key: Key): void {
    const { view } = this.#caches;
    const [resource, environment] = [view.environments.store.get(key), view.environments.get(key)];
    const isOurs =
      resource &&
      environment &&
      (view.owns(resource) || environment.members.some((member) => view.served(member.key)));
    let tracked = this.#tracked.get(key);
    if (tracked && (!isOurs || resource.metadata.uid !== tracked.resource.metadata.uid)) {
      this.#remove(tracked, resource?.metadata.uid !== tracked.resource.metadata.uid);
      tracked = undefined;
    }
    if (!isOurs) return;

    if (tracked?.environment !== environment) {
      if (tracked)
        for (const target of targetsOf(tracked.environment)) this.#byTarget.delete(target, tracked);
      tracked = Object.assign(tracked ?? { resource, deleted: false, caches: new Map() }, { environment });
      for (const target of targetsOf(environment)) this.#byTarget.add(target, tracked);
      this.#tracked.set(key, tracked);
    }
    this.accept(tracked, resource);
    this.#changed.emit(tracked);
  }

  #remove(tracked: TrackedEnvironment, isGone: boolean): void {
    const { environment, resource } = tracked;
    const { view } = this.#caches;
    this.#tracked.delete(keyOf(resource));
    for (const target of targetsOf(environment)) this.#byTarget.delete(target, tracked);
    tracked.deleted = isGone && view.owns(resource) && mayHaveSleepers(resource.status);
    this.#removed.emit(tracked);
  }

  /** A change of pods is the only sign that someone else may have changed a count. */
  #podsChanged(service: string): void {
    for (const { environment, caches } of this.#byTarget.get(service))
      for (const step of environment.steps)
        if (serviceKeyOf(step) === service) caches.get(step.key)?.invalidate();
    this.#targetChanged(service);
  }

  #targetChanged(target: string): void {
    for (const tracked of this.#byTarget.get(target)) this.#changed.emit(tracked);
  }
}

function serviceKeyOf({ workload, service }: Step): string | undefined {
  return service && `${workload.namespace}/${service}`;
}

function targetsOf({ steps }: Environment): string[] {
  return steps.flatMap((step) => [step.key, serviceKeyOf(step) ?? step.key]);
}
