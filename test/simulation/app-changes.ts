/** What visitors, and the teams that run the apps, do. */
import { keyOf } from "../../shared/api/meta.ts";
import { servesLabel } from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { ALLOW_DIRECT, allowsDirect, directRouteName, objectsOf, PAUSES, servicesOf } from "./apps.ts";
import { addObject, edit, hostOf, objects, onOne, type Action } from "./changes.ts";
import { GATEWAY } from "./cluster/gateway.ts";
import type { Request } from "./cluster/traffic.ts";
import { POD_PORT, SECOND_SERVICE } from "./cluster/workloads.ts";
import { PERIODS, POOL } from "./shards.ts";
import type { World } from "./world.ts";

const HOOK_POLL_MS = 500;

function anyRequest({ random }: World): Request {
  return { lastsMs: random.between(1, 800), waitsMs: random.pick([0, 3000, 20_000]) };
}

const services = (world: World): any[] =>
  objects(world).flatMap(
    ({ metadata }) => world.api.get(kinds.SERVICES, metadata.namespace, metadata.name) ?? [],
  );

/** Gives all route objects of a workload the same annotations. */
function annotateApp(annotations: (object: any, world: World) => object): Action {
  return onOne(objects, (object, world) => {
    const metadata = { annotations: annotations(object, world) };
    for (const each of objectsOf(world, world.workloads.of(object.metadata))) world.edit(each, { metadata });
    return metadata.annotations;
  });
}

/** Changes how the workload's pods start, and sends the request that wakes it if it is asleep. */
function setStart(startMs: (world: World) => number): Action {
  return onOne(objects, (object, world) => {
    const workload = world.workloads.of(object.metadata);
    world.workloads.setStart(workload, startMs(world));
    world.traffic.send(hostOf(object), anyRequest(world));
    return String(workload.startMs);
  });
}

/** As `helm uninstall` does: the hook drains the shard and waits, and then the release goes at once. */
function uninstall(world: World, name: string): void {
  world.edit(world.shardObject(name), { spec: { drain: true } });
  const poll = (): void => {
    const { spec, status } = world.shardObject(name) ?? {};
    if (!spec?.drain) return;
    if (status?.conditions.some(({ reason }: any) => reason === "Drained")) world.uninstall(name);
    else world.scheduler.after(HOOK_POLL_MS, poll);
  };
  world.scheduler.after(HOOK_POLL_MS, poll);
}

export const TRAFFIC: Readonly<Record<string, Action>> = {
  "send a request": onOne(objects, (object, world) => {
    const request = anyRequest(world);
    world.traffic.send(hostOf(object), request);
    return request;
  }),
  "send a long request": onOne(objects, (object, { traffic, random }) => {
    const request = { lastsMs: random.between(1, 4) * PERIODS.idle, waitsMs: 20_000 };
    traffic.send(hostOf(object), request);
    return request;
  }),
  "send a burst": onOne(objects, (object, { traffic }) => {
    for (let i = 0; i < 8; i++) traffic.send(hostOf(object), { lastsMs: 3000, waitsMs: 20_000 });
  }),
  "send requests for a while": onOne(objects, (object, world) => {
    const forMs = Math.round(world.random.between(1, 5) * PERIODS.idle);
    world.traffic.repeat(forMs, () => world.traffic.send(hostOf(object), anyRequest(world)));
    return { forMs };
  }),
};

export const APP_CHANGES: Readonly<Record<string, Action>> = {
  "let apps fall asleep": (world) => ((world.lullMs = 2 * PERIODS.idle), ""),
  "add a second Service and object": onOne(objects, (object, world) => {
    const { namespace, name } = world.workloads.of(object.metadata);
    const second = name + SECOND_SERVICE;
    if (!world.api.get(kinds.SERVICES, namespace, second)) world.workloads.createService(namespace, second);
    return addObject(
      world,
      kinds.HTTP_SCALED_OBJECTS,
      { namespace, name: second },
      object.metadata.labels.tier,
    );
  }),
  "move an app to a pool": onOne(objects, (object, world) => {
    for (const member of POOL) if (!world.releases.has(member.config.shard.name)) world.install(member);
    for (const each of objectsOf(world, world.workloads.of(object.metadata)))
      world.edit(each, { metadata: { labels: { tier: "isolated" } } });
  }),
  "make a start slow": setStart(({ random }) => Math.round(random.between(1.2, 3) * PERIODS.idle)),
  "make a start fail": setStart(() => Infinity),
  "mend a start": setStart(() => 500),
  "add or remove a direct route": onOne(objects, (object, { api, random, traffic, workloads }) => {
    const workload = workloads.of(object.metadata);
    const { namespace } = workload;
    const service = random.chance(0.7) ? object.metadata.name : random.pick(servicesOf(workload));
    const resource = random.chance(0.8) ? kinds.HTTP_ROUTES : kinds.GRPC_ROUTES;
    const name = directRouteName(service);
    const existing = api.get(resource, namespace, name);
    if (existing) return (api.delete(existing), `removes ${keyOf(existing)}`);
    if (!api.get(kinds.SERVICES, namespace, service)) workloads.createService(namespace, service);
    const spec = {
      parentRefs: [GATEWAY],
      hostnames: [`${name}.${namespace}.example.com`],
      rules: [{ backendRefs: [{ group: "", kind: "Service", name: service, port: 80, weight: 1 }] }],
    };
    traffic.repeat(3 * PERIODS.idle, () => {
      if (api.get(resource, namespace, name)) traffic.sendDirect(namespace, service);
    });
    return `adds ${keyOf(api.create(resource, { metadata: { namespace, name }, spec }))}`;
  }),
  "change a Service's type": edit(services, ({ spec }, { random }) => ({
    spec: { type: spec.type === "ClusterIP" ? random.pick(["LoadBalancer", "NodePort"]) : "ClusterIP" },
  })),
  "allow or forbid direct routes": annotateApp((object) => ({
    [ALLOW_DIRECT]: allowsDirect(object) ? null : "true",
  })),
  "pause or resume": annotateApp((_, { random }) => {
    const pauses = Object.values(PAUSES);
    const chosen = random.chance(0.75) ? [random.pick(pauses)] : [];
    return Object.fromEntries([...pauses.map(([name]) => [name, null]), ...chosen]);
  }),
  "break or mend a selector": edit(services, ({ metadata, spec }, { workloads }) => ({
    spec: { selector: { app: spec.selector.app === "typo" ? workloads.of(metadata).name : "typo" } },
  })),
  "break or mend a targetPort": edit(services, ({ spec }) => ({
    spec: { ports: [{ port: 80, targetPort: spec.ports[0].targetPort === POD_PORT ? "typo" : POD_PORT }] },
  })),
  "scale by hand": onOne(objects, ({ metadata }, world) => {
    const { namespace, name, replicas, pods } = world.workloads.of(metadata);
    const spec = { replicas: world.random.pick([0, 1, 3]) };
    const service = world.api.get(kinds.SERVICES, namespace, metadata.name);
    const awaitsPods = replicas > 0 && pods.length === 0;
    if (service?.spec.selector.app !== name || awaitsPods) world.hasUnseenCount = true;
    world.edit(world.api.get(kinds.DEPLOYMENTS, namespace, name), { spec });
    return spec;
  }),
  // A manifest that was exported from another shard's namespace has one.
  "add a foreign serves label": edit(objects, (_, { random, releases }) => ({
    metadata: { labels: { [servesLabel(random.pick([...releases.keys(), "gone"]))]: "true" } },
  })),
  "delete or restore the Gateway": ({ gateway, random }) => {
    if (random.chance(0.3)) return undefined;
    if (gateway.exists) gateway.delete();
    else gateway.create();
    return gateway.exists ? "restored" : "deleted";
  },
  "uninstall a shard": onOne(
    ({ api }) => api.list(kinds.SHARDS),
    ({ metadata }, world) => uninstall(world, metadata.name),
  ),
  "uninstall every shard": (world) => {
    for (const name of world.releases.keys()) uninstall(world, name);
    return "";
  },
};
