/** What the cluster must look like once it is left in peace, worked out without the product's decision code. */
import { isDeepStrictEqual } from "node:util";
import { destinationsOf } from "../../services/controller/cache/generated-routes.ts";
import { keyOf } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { memberKeys } from "../../shared/model/splits.ts";
import { pickFromPool } from "../../shared/ownership/assign.ts";
import { saysReady } from "./app-rules.ts";
import * as apps from "./apps.ts";
import { hostOf } from "./changes.ts";
import { shardsOf } from "./cluster/gateway.ts";
import type { Workload } from "./cluster/workloads.ts";
import type { Rules } from "./rules.ts";
import type { World } from "./world.ts";

/** Each way in which the cluster is not yet as it should be. */
export function* shortfalls(world: World, rules: Rules): Generator<string> {
  const { api, releases } = world;
  const isUp = (shard: string | undefined): boolean => releases.get(shard ?? "")?.lost === false;
  const isLost = (shard: string | undefined): boolean => releases.get(shard ?? "")?.lost === true;
  const routes = world.gateway.generatedRoutes();
  for (const route of routes) if (!rules.parentOf(route)) yield `${keyOf(route)} has no parent`;

  for (const object of world.routeObjects()) {
    const key = keyOf(object);
    const { namespace } = object.metadata;
    const owner = ownerOf(object);
    const own = routes.filter((route) => rules.parentOf(route) === object);
    const selecting = world.selecting(object);
    if (selecting.length === 0) {
      // Without an owner, a label counts only for a shard that has a grant. Any other may be a tenant's.
      const releasers = releases.has(owner ?? "")
        ? [owner!]
        : servingShards(object).filter((shard) => world.grantOf(shard, namespace));
      if (
        releasers.some((shard) => isUp(shard) && !rules.hasLostGrant(shard, namespace)) ||
        (owner === undefined && own.length > 0 && !rules.isExcused(namespace))
      )
        yield `${key} is selected by no shard, but was not released`;
      continue;
    }
    const specs = selecting
      .filter(({ lost }) => !lost)
      .map((shard) => ({ ...world.shardObject(shard.name).spec, name: shard.name }));
    const best = specs.filter(({ priority }) => specs.every((other) => other.priority <= priority));
    if (best.length === 0) continue;

    const pool = best.find((shard) => shard.name === owner)?.pool;
    const party = best.filter((shard) => shard.name === owner || (pool && shard.pool === pool));
    const members = party.map((shard) => shard.name);
    // The objects of one workload go where one of their Services hashes to.
    const siblings = apps.objectsOf(world, world.workloads.of(object.metadata));
    if (
      !owner ||
      !siblings.some(({ metadata }) => pickFromPool(members, namespace, metadata.name) === owner)
    ) {
      yield `${key} is owned by ${owner}, not by one of ${best.map((shard) => shard.name).join()}`;
      continue;
    }
    if (
      siblings.some(
        (other) =>
          ownerOf(other) !== owner &&
          members.includes(ownerOf(other)!) &&
          world.isSelectedBy(ownerOf(other), other),
      )
    )
      yield `${key} and another object of its workload are on different members of a pool`;
    // A member stays with its old shard for as long as the route of a lost shard sends there.
    const stranded = routes.some((route) => route.metadata.namespace === namespace && !isUp(ownerOf(route)));
    // An owner removes a tenant's copy of a label only once that label's shard has nothing left to drain.
    const isCopyThatWaits = (shard: string): boolean =>
      !world.grantOf(shard, namespace) && world.shardObject(shard)?.status?.departing > 0;
    const serving = servingShards(object).filter(
      (shard) => !isLost(shard) && !rules.hasLostGrant(shard, namespace) && !isCopyThatWaits(shard),
    );
    if (serving.some((shard) => shard !== owner) && !stranded) yield `${key} is served by ${serving.join()}`;
    yield* statusShortfalls(world, object);
    for (const route of own) {
      if (ownerOf(route) !== owner || !isDeepStrictEqual(route.spec.hostnames, [hostOf(object)]))
        yield `${keyOf(route)} is out of date`;
    }
    if (!stranded) yield* trafficShortfalls(world, rules, object, own, routes);
  }

  yield* scalingShortfalls(world, rules);

  for (const { name: shard, lost } of releases.values()) {
    const { deadPeers = [] } = world.shardObject(shard).status ?? {};
    if (!lost && !isDeepStrictEqual(deadPeers, [...releases.keys()].filter(isLost).sort()))
      yield `shard ${shard} reports as dead: ${deadPeers.join()}`;
    for (const { name } of api.list(kinds.NAMESPACES).map(({ metadata }) => metadata)) {
      const objects = world.routeObjects(name);
      const granted = world.grantOf(shard, name) !== undefined;
      const used =
        objects.some((object) => servingShards(object).includes(shard)) ||
        routes.some((route) => route.metadata.namespace === name && needsGrant(world, route, shard));
      if (!lost && granted && !used) yield `shard ${shard} keeps a ReferenceGrant for ${name}`;
      if (
        !lost &&
        !granted &&
        objects.some((object) => ownerOf(object) === shard && world.selecting(object).length > 0)
      )
        yield `shard ${shard} has no ReferenceGrant for ${name}`;
    }
  }
}

/** A route's list of members counts only while a split has that member, or while no shard runs that could correct the list. */
function needsGrant(world: World, route: any, shard: string): boolean {
  if (ownerOf(route) === shard || shardsOf(route).includes(shard)) return true;
  const { namespace } = route.metadata;
  const members = world.api.list(kinds.TRAFFIC_SPLITS, { namespace }).flatMap((split) => memberKeys(split));
  return destinationsOf(route).some(
    ([key, each]) => each === shard && (members.includes(key) || !apps.hasRunningOwner(world, route)),
  );
}

/** Without traffic, a workload that one shard scales ends at zero, unless something keeps it up. */
function* scalingShortfalls(world: World, rules: Rules): Generator<string> {
  const { now } = world.scheduler;
  if (!world.traffic.isOver) yield "requests go on";
  for (const workload of world.workloads.all()) {
    if (workload.pods.some(({ state, isStuck }) => state === "starting" && !isStuck))
      yield `${apps.nameOf(workload)} is still starting`;
    // An object that has been released has no say in the count.
    const objects = apps.objectsOf(world, workload).filter((object) => ownerOf(object) !== undefined);
    const [first] = objects;
    const settled = (object: any): boolean =>
      apps.hasRunningOwner(world, object) &&
      servingShards(object).join() === ownerOf(first) &&
      !rules.hasLostGrant(ownerOf(object)!, workload.namespace);
    if (!first || !objects.every(settled)) continue;
    const reachedDirectly = apps.directPathSince(world, workload, now) !== undefined;
    // A route to a Service that is missing or selects nothing reaches no pod, but may do so at any moment.
    if (!reachedDirectly && apps.hasDirectRoute(world, workload)) continue;
    // An app that has no Service, or one that misses its pods, keeps the count that it has.
    const service = (object: any): any => apps.serviceOf(world, object);
    if (objects.map(service).some((each) => each && each.spec.selector.app !== workload.name)) continue;
    if (!objects.some(service) || isContested(world, workload, objects)) continue;
    const wanted = wantedReplicas(objects, reachedDirectly);
    if (wanted && !wanted(workload.replicas))
      yield `${apps.nameOf(workload)} has ${workload.replicas} replicas`;
  }
}

/** After a fight with another shard's scaler, or with a person, a scaler keeps the count for longer than a schedule lasts. */
function isContested(world: World, workload: Workload, objects: any[]): boolean {
  return (
    apps.wasFoughtOver(world, workload) &&
    objects.some((object) => apps.hasReason(object, "ReplicasContested"))
  );
}

/** Undefined if any count may be right. */
function wantedReplicas(
  objects: any[],
  reachedDirectly: boolean,
): ((replicas: number) => boolean) | undefined {
  if (objects.every(apps.hasPause(["atZero"]))) return (replicas) => replicas === 0;
  if (objects.every(apps.hasPause(["atTwo"]))) return (replicas) => replicas === 2;
  if (objects.every(apps.hasPause(["forcedUp"]))) return (replicas) => replicas > 0;
  if (objects.some(apps.hasPause([...apps.PAUSES_AGAINST_SLEEP, ...apps.PAUSES_AGAINST_WAKING])))
    return undefined;
  if (!reachedDirectly || objects.every(apps.allowsDirect)) return (replicas) => replicas === 0;
  return objects.some(apps.allowsDirect) ? undefined : (replicas) => replicas > 0;
}

function* statusShortfalls(world: World, object: any): Generator<string> {
  const { api } = world;
  const { namespace, name, generation } = object.metadata;
  const ready = object.status?.conditions?.find(({ type }: any) => type === "Ready");
  const usual = api.get(kinds.SERVICES, namespace, name) ? "Served" : "ServiceNotFound";
  const all = kinds.ROUTE_RESOURCES.flatMap((resource) => api.list(resource, { namespace }));
  // A split's member also contends for the host of the first backend.
  const contenders = api.list(kinds.TRAFFIC_SPLITS, { namespace }).length > 0 ? all : [object];
  const contested = contenders.some((one) =>
    all.some((other) => other !== one && (hostOf(other) === hostOf(one) || other.metadata.name === name)),
  );
  const reasons = contested ? [usual, "RouteConflict", "Superseded"] : [usual];
  const obstacle = apps.obstacleOf(world, object, { knowable: true });
  const fits = obstacle
    ? !saysReady(object)
    : reasons.includes(ready?.reason) || apps.mayBeUnready(world, object);
  if (ready?.observedGeneration !== generation || !fits)
    yield `${keyOf(object)} reports ${JSON.stringify(ready)}`;
}

function* trafficShortfalls(
  world: World,
  rules: Rules,
  object: any,
  own: any[],
  routes: any[],
): Generator<string> {
  const { api } = world;
  const { namespace, name } = object.metadata;
  const [key, host] = [keyOf(object), hostOf(object)];
  const others = world.routeObjects(namespace).filter((other) => other !== object);
  const splits = api.list(kinds.TRAFFIC_SPLITS, { namespace });
  const carrying = routes.filter((route) => route.spec.hostnames.includes(host));
  const hidden = object.kind === "HTTPScaledObject" && api.get(kinds.INTERCEPTOR_ROUTES, namespace, name);
  if (carrying.length === 0 && !hidden) yield `no HTTPRoute carries ${host} of ${key}`;
  for (const shard of own.flatMap(shardsOf).filter((each) => !rules.hasLostGrant(each, namespace))) {
    for (const pod of world.interceptors(shard))
      if (!pod.serves(host)) yield `${pod.name} answers 404 for ${host}`;
  }
  if (others.some((other) => hostOf(other) === host || other.metadata.name === name) || splits.length > 1)
    return;

  const weights = new Map([[ownerOf(object), 1]]);
  const [split] = splits;
  if (split) {
    const find = (member: any): any => api.find(`${member.kind}/${namespace}/${member.name}`);
    const members = [...split.spec.backends, ...split.spec.mirrors].map(find);
    const served = (member: any): boolean => member && world.releases.get(ownerOf(member)!)?.lost === false;
    // What a faulty split leaves in force depends on what came before it.
    if (!members.every(served) || split.spec.backends.every(({ weight }: any) => weight === 0)) return;
    if (members[0] === object) {
      weights.clear();
      for (const backend of split.spec.backends.filter(({ weight }: any) => weight > 0)) {
        const shard = ownerOf(find(backend));
        weights.set(shard, (weights.get(shard) ?? 0) + backend.weight);
      }
      if (split.status?.conditions?.[0].status !== "True")
        yield `${keyOf(split)} reports ${JSON.stringify(split.status)}`;
    }
  }
  const actual = own.flatMap((route) =>
    shardsOf(route).map((shard, i) => [shard, route.spec.rules[0].backendRefs[i].weight]),
  );
  if (!isDeepStrictEqual(new Map(actual as [string, number][]), weights) || own.length !== 1)
    yield `${key} is routed to ${JSON.stringify(actual)}, not to ${JSON.stringify([...weights])}`;
}
