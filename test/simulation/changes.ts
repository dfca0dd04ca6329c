/** What tenants and the platform team do. Each action says what it did, or gives undefined if it could not. */
import { keyOf } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { workloadName } from "./cluster/workloads.ts";
import type { Rules } from "./rules.ts";
import { GENERAL, NAMESPACES, OTHERS, PERIODS } from "./shards.ts";
import type { World } from "./world.ts";

export type Action = (world: World, rules: Rules) => string | undefined;

export const APPS = ["shop", "cart", "blog"];

function specFor(kind: string, service: string, host: string): object {
  const scalingMetric = { concurrency: { targetValue: 3 } };
  if (kind === "InterceptorRoute")
    return { target: { service, port: 80 }, rules: [{ hosts: [host] }], scalingMetric };
  const scaleTargetRef = { name: workloadName(service), service, port: 80 };
  return { hosts: [host], scaleTargetRef, scalingMetric, scaledownPeriod: PERIODS.idle / 1000 };
}

export function hostOf({ spec }: any): string {
  return (spec.hosts ?? spec.rules[0].hosts)[0];
}

/** Acts on one of some objects, and names it. */
export function onOne(
  candidates: (world: World) => any[],
  act: (object: any, world: World, rules: Rules) => unknown,
): Action {
  return (world, rules) => {
    const object = world.random.pick(candidates(world));
    return object && `${keyOf(object)} ${JSON.stringify(act(object, world, rules)) ?? ""}`;
  };
}

export function edit(
  candidates: (world: World) => any[],
  changes: (object: any, world: World) => object,
): Action {
  return onOne(candidates, (object, world) => {
    const patch = changes(object, world);
    world.edit(object, patch);
    return patch;
  });
}

export const objects = (world: World): any[] => world.routeObjects();
const routes = (world: World): any[] => world.gateway.generatedRoutes();
const all = (resource: kinds.Resource) => (world: World) => world.api.list(resource);

/** An InterceptorRoute's annotations say what an HTTPScaledObject's spec does. */
function annotationsFor(kind: string, service: string): object {
  if (kind !== "InterceptorRoute") return {};
  return {
    "shardgate.dev/scale-target": workloadName(service),
    "shardgate.dev/scaledown-period": `${PERIODS.idle / 1000}`,
  };
}

export function addObject(
  { api }: World,
  resource: kinds.Resource,
  { namespace, name }: { namespace: string; name: string },
  tier: string,
  spec = specFor(resource.kind, name, `${name}.${namespace}.example.com`),
): string | undefined {
  if (api.get(resource, namespace, name)) return undefined;
  const metadata = { namespace, name, labels: { tier }, annotations: annotationsFor(resource.kind, name) };
  return `${keyOf(api.create(resource, { metadata, spec }))} ${tier}`;
}

export const createObject: Action = (world) => {
  const { random } = world;
  const place = { namespace: random.pick(NAMESPACES), name: random.pick(APPS) };
  const resource = random.chance(0.25) ? kinds.INTERCEPTOR_ROUTES : kinds.HTTP_SCALED_OBJECTS;
  return addObject(world, resource, place, random.pick(["web", "web", "isolated"]));
};

function splitSpec(world: World, namespace: string): object | undefined {
  const { random } = world;
  const members = random
    .shuffled(world.routeObjects(namespace))
    .map(({ kind, metadata: { name } }) => ({ kind, name }));
  if (members.length < 2) return undefined;
  const backends = members.slice(0, 2).map((member) => ({ ...member, weight: random.pick([0, 10, 50, 90]) }));
  return {
    backends,
    mirrors: random.chance(0.2) ? members.slice(2, 3).map((member) => ({ ...member, percent: 50 })) : [],
  };
}

export const createSplit: Action = (world) => {
  const metadata = {
    namespace: world.random.pick(NAMESPACES),
    name: world.random.chance(0.9) ? "split" : "rival",
  };
  const spec = splitSpec(world, metadata.namespace);
  if (!spec || world.api.get(kinds.TRAFFIC_SPLITS, metadata.namespace, metadata.name)) return undefined;
  return `${keyOf(world.api.create(kinds.TRAFFIC_SPLITS, { metadata, spec }))} ${JSON.stringify(spec)}`;
};

const relabel = edit(objects, ({ metadata }) => ({
  metadata: { labels: { tier: metadata.labels.tier === "web" ? "isolated" : "web" } },
}));

export const CHANGES: Readonly<Record<string, Action>> = {
  "create an object": createObject,
  "add a namesake": onOne(objects, ({ kind, metadata }, world) => {
    const other = kinds.ROUTE_RESOURCES.find((resource) => resource.kind !== kind)!;
    return addObject(world, other, metadata, world.random.pick([metadata.labels.tier, "web", "isolated"]));
  }),
  "delete an object": onOne(objects, (object, { api }) => api.delete(object)),
  "replace an object": onOne(objects, (object, world) => {
    const { kind, metadata, spec } = object;
    world.api.delete(object);
    addObject(world, kinds.routeResourceOf(kind), metadata, metadata.labels.tier, spec);
  }),
  relabel,
  "relabel again": relabel,
  annotate: edit(objects, ({ metadata }) => ({
    metadata: {
      annotations: { "example.com/track": metadata.annotations?.["example.com/track"] ? null : "canary" },
    },
  })),
  "change a host": edit(objects, ({ kind, metadata: { namespace, name } }, { random }) => ({
    spec: specFor(
      kind,
      name,
      `${random.pick([...APPS, `new-${name}`, `new-${name}`])}.${namespace}.example.com`,
    ),
  })),
  "relabel a namespace": edit(all(kinds.NAMESPACES), ({ metadata }) => ({
    metadata: { labels: { tenancy: metadata.labels.tenancy === "shared" ? "private" : "shared" } },
  })),
  "delete or restore a Service": (world) => {
    const [namespace, name] = [world.random.pick(NAMESPACES), world.random.pick(APPS)];
    const service = world.api.get(kinds.SERVICES, namespace, name);
    if (service) world.api.delete(service);
    else world.workloads.createService(namespace, name);
    return `${namespace}/${name}`;
  },
  "create a split": createSplit,
  "reweigh a split": edit(all(kinds.TRAFFIC_SPLITS), ({ spec }, { random }) => ({
    spec: {
      backends: spec.backends.map((backend: object) => ({ ...backend, weight: random.pick([0, 30, 70]) })),
    },
  })),
  "change a split's members": edit(all(kinds.TRAFFIC_SPLITS), ({ metadata }, world) => ({
    spec: splitSpec(world, metadata.namespace),
  })),
  "delete a split": onOne(all(kinds.TRAFFIC_SPLITS), (split, { api }) => api.delete(split)),
  "drain or undrain": edit(all(kinds.SHARDS), ({ spec }) => ({ spec: { drain: !spec.drain } })),
  "change a priority": edit(all(kinds.SHARDS), (_, { random }) => ({
    spec: { priority: random.pick([0, 5, 20]) },
  })),
  "install a shard": (world) => {
    const blueprint = world.random.pick([GENERAL, ...OTHERS]);
    if (world.releases.size >= 4 || world.releases.has(blueprint.config.shard.name)) return undefined;
    world.install(blueprint);
    return blueprint.config.shard.name;
  },
  "uninstall a drained shard": onOne(
    ({ api }) =>
      api
        .list(kinds.SHARDS)
        .filter(
          ({ spec, status }) => spec.drain && status?.conditions.some((c: any) => c.reason === "Drained"),
        ),
    ({ metadata }, world) => world.uninstall(metadata.name),
  ),
  "wipe the ownership labels": onOne(
    (world) => objects(world).filter(ownerOf),
    (object, world, rules) => {
      rules.excuse(object.metadata.namespace);
      const ours = [
        "shardgate.dev/owner",
        ...servingShards(object).map((shard) => `serves.shardgate.dev/${shard}`),
      ];
      world.edit(object, { metadata: { labels: Object.fromEntries(ours.map((label) => [label, null])) } });
    },
  ),
  "delete a route": onOne(routes, (route, { api }, rules) => {
    rules.excuse(route.metadata.namespace);
    api.delete(route);
  }),
  "edit a route": onOne(routes, (route, world, rules) => {
    rules.excuse(route.metadata.namespace);
    world.edit(route, { spec: { hostnames: ["edited.example.com"] } });
  }),
  "delete a grant": onOne(all(kinds.REFERENCE_GRANTS), (grant, { api }, rules) => {
    rules.excuse(grant.spec.from[0].namespace);
    api.delete(grant);
  }),
};
