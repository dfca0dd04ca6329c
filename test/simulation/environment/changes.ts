/** One Environment, and what its team does to it. */
import * as kinds from "../../../shared/api/resources.ts";
import { type Action, addObject } from "../changes.ts";
import { PERIODS } from "../shards.ts";
import type { World } from "../world.ts";

export const NAMESPACE = "red";
export const HOST = `web.${NAMESPACE}.example.com`;
export const WORKLOADS = [
  { name: "db", service: "db", after: [] },
  { name: "cache", service: "cache", after: [] },
  { name: "api", service: "api", after: ["db", "cache"] },
  { name: "web", service: "web", after: ["api"] },
  { name: "worker", after: ["db"] },
];
/** The workloads that no route object scales. */
export const RESTORED = ["db", "cache", "api", "worker"];

export function environmentOf({ api }: World): any {
  return api.get(kinds.ENVIRONMENTS, NAMESPACE, "preview");
}

export function createEnvironment(world: World): void {
  const { api, random, workloads } = world;
  api.create(kinds.NAMESPACES, { metadata: { name: NAMESPACE, labels: { tenancy: "shared" } } });
  for (const { name, service } of WORKLOADS) {
    workloads.create(NAMESPACE, name, name === "web" ? 1 : random.pick([1, 2, 3]));
    if (service) workloads.createService(NAMESPACE, name);
  }
  addObject(world, random.pick([...kinds.ROUTE_RESOURCES]), { namespace: NAMESPACE, name: "web" }, "web");
  const spec = { routes: ["web"], idleAfter: `${PERIODS.idle}ms`, workloads: WORKLOADS };
  api.create(kinds.ENVIRONMENTS, { metadata: { namespace: NAMESPACE, name: "preview" }, spec });
}

/** The pods' clocks are hours apart, so a command holds until it is removed. */
export function command(goal?: "awake" | "asleep", paused?: "true"): object {
  const until = (wanted: string) => (goal === wanted ? "2999-01-01T00:00:00Z" : null);
  const annotations = {
    "shardgate.dev/awake-until": until("awake"),
    "shardgate.dev/asleep-until": until("asleep"),
    "autoscaling.keda.sh/paused": paused ?? null,
  };
  return { metadata: { annotations } };
}

function edit(changes: (world: World) => object): Action {
  return (world) => {
    const patch = changes(world);
    world.edit(environmentOf(world), patch);
    return JSON.stringify(patch);
  };
}

export const ENVIRONMENT_CHANGES: Readonly<Record<string, Action>> = {
  "request the Environment": ({ traffic, random }) => {
    traffic.send(HOST, { lastsMs: random.between(1, 2000), waitsMs: random.pick([0, 8000]) });
    return "";
  },
  "let the Environment fall asleep": (world) => {
    world.lullMs = PERIODS.idle + world.random.between(0, 8000);
    return "";
  },
  "command the Environment": edit(({ random }) =>
    command(random.pick(["awake", "asleep", "asleep", undefined])),
  ),
  "pause or resume the Environment": edit(({ random }) =>
    command(undefined, random.pick(["true", undefined])),
  ),
  "move the Environment": edit(({ random }) => ({
    metadata: {
      labels: { tier: random.pick(["web", "isolated"]) },
      annotations: { "example.com/track": random.pick(["canary", null]) },
    },
  })),
  "change the Environment's workloads": edit(({ random }) => {
    const cycle = [{ ...WORKLOADS[0], after: ["web"] }, ...WORKLOADS.slice(1)];
    return { spec: { workloads: random.pick([WORKLOADS, WORKLOADS, WORKLOADS.slice(0, -1), cycle]) } };
  }),
  "scale a workload of the Environment": (world) => {
    const name = world.random.pick(RESTORED);
    const replicas = world.random.pick([1, 2, 3, 4]);
    world.edit(world.api.get(kinds.DEPLOYMENTS, NAMESPACE, name), { spec: { replicas } });
    return `${name} to ${replicas}`;
  },
};
