/** What goes wrong. Every fault ends by itself, but for a shard that is lost for good. */
import type { Component } from "../../shared/api/names.ts";
import type { Action } from "./changes.ts";
import type { Pod } from "./pods.ts";
import { PERIODS } from "./shards.ts";
import type { World } from "./world.ts";

export const LONGEST_FAULT_MS = 14_000;
/** Interceptors and gateways must follow the API server within the drain period. Controllers need not. */
const LONGEST_INTERCEPTOR_LAG_MS = PERIODS.drain / 4;

/** A watch that has failed is tried again within this time. */
const WATCH_RETRY_MS = 5000;

/** `delays` names the pods whose watches the fault holds up. */
function forAWhile(world: World, end: () => void, maxMs = LONGEST_FAULT_MS, delays?: Pod | "all"): string {
  const ms = Math.round(world.random.between(maxMs / 50, maxMs));
  world.scheduler.after(ms, end);
  world.history.noteFault(delays === "all" ? ms + WATCH_RETRY_MS : ms, delays);
  return `for ${ms} ms`;
}

function longestLagOf(pod: Pod): number {
  return pod.runs("interceptor") ? LONGEST_INTERCEPTOR_LAG_MS : LONGEST_FAULT_MS;
}

function delayWatches(pod: Pod, world: World, wantedMs: number, chosen: (kind: string) => boolean): string {
  const ms = Math.min(wantedMs, longestLagOf(pod));
  const watches = world.network.allWatches().filter(({ process, kind }) => process === pod && chosen(kind));
  for (const watch of watches) watch.silentUntil = Math.max(watch.silentUntil, world.scheduler.now + ms);
  world.history.noteFault(ms, pod);
  return `${watches.map(({ kind }) => kind).join()} for ${Math.round(ms)} ms`;
}

function delaySomeWatches(share: number, maxMs: number): (pod: Pod, world: World) => string {
  return (pod, world) =>
    delayWatches(pod, world, world.random.between(100, maxMs), () => world.random.chance(share));
}

function restart(pod: Pod, world: World): string {
  pod.terminate();
  return forAWhile(world, () => world.replacePods(), 1000);
}

function onPod(component: Component, act: (pod: Pod, world: World) => string): Action {
  return (world) => {
    const pod = world.random.pick(world.pods.filter((each) => each.runs(component) && !each.dead));
    return pod && `${pod.name} ${act(pod, world)}`;
  };
}

function crash(pod: Pod, world: World): string {
  world.kill([pod]);
  return forAWhile(world, () => world.replacePods(), 3000);
}

function pause(pod: Pod, world: World): string {
  world.scheduler.pause(pod);
  const stop = { from: world.scheduler.now, to: Infinity };
  pod.pauses.push(stop);
  const resume = (): void => {
    world.scheduler.resume(pod);
    stop.to = world.scheduler.now;
  };
  return forAWhile(world, resume, longestLagOf(pod), pod);
}

/** Strikes the next controller or scaler that writes, so that the fault comes between two steps of a reconcile. */
function inMidReconcile(
  act: (pod: Pod, world: World) => string,
  component: Component = "controller",
): Action {
  return (world) => {
    let skip = world.random.pick([0, 0, 1, 2, 3]);
    const stop = world.api.onChange(({ now, before, by }) => {
      const pod = world.pods.find(({ name }) => name === by?.pod);
      if (!pod?.runs(component) || ["Lease", "Shard"].includes((now ?? before).kind) || skip-- > 0) return;
      stop();
      world.scheduler.after(world.random.between(0, 4 * world.network.maxLatencyMs), () => {
        const what = act(pod, world);
        world.trace?.(`the fault strikes ${pod.name} ${what}`);
      });
    });
    world.scheduler.after(3000, stop);
    return "";
  };
}

export const FAULTS: Readonly<Record<string, Action>> = {
  "kill a controller": onPod("controller", crash),
  "kill a controller at work": inMidReconcile(crash),
  "pause a controller": onPod("controller", pause),
  "pause a controller at work": inMidReconcile(pause),
  "restart a controller": onPod("controller", restart),
  "kill a scaler": onPod("scaler", crash),
  "kill a scaler at work": inMidReconcile(crash, "scaler"),
  "pause a scaler": onPod("scaler", pause),
  "pause a scaler at work": inMidReconcile(pause, "scaler"),
  "restart a scaler": onPod("scaler", restart),
  "delay a scaler's watches": onPod("scaler", delaySomeWatches(0.4, LONGEST_FAULT_MS)),
  "cut off an interceptor's reports": onPod("interceptor", (pod, { random, scheduler, history }) => {
    const ms = Math.round(random.between(100, LONGEST_FAULT_MS));
    pod.cutOffUntil = Math.max(pod.cutOffUntil, scheduler.now + ms);
    history.noteFault(ms);
    return `for ${ms} ms`;
  }),
  "kill an interceptor": onPod("interceptor", crash),
  "change a shard's profile": (world) => {
    const release = world.random.pick([...world.releases.values()]);
    if (!release) return undefined;
    release.compact = !release.compact;
    world.replacePods();
    world.history.noteFault(1000);
    return release.name;
  },
  "lose a shard": (world) => {
    const release = world.random.pick([...world.releases.values()]);
    if (!release) return undefined;
    release.lost = true;
    world.kill(world.pods.filter(({ shard }) => shard === release.name));
    world.history.noteFault(PERIODS.failover);
    if (world.random.chance(0.3)) return `${release.name} for good`;
    return `${release.name} ${forAWhile(world, () => ((release.lost = false), world.replacePods()))}`;
  },
  "delay a controller's watches": onPod("controller", delaySomeWatches(0.4, LONGEST_FAULT_MS)),
  "hide a kind from a controller": onPod("controller", (pod, world) => {
    const hidden = world.random.pick(["HTTPScaledObject", "HTTPScaledObject", "HTTPRoute", "ReferenceGrant"]);
    const ms = world.random.between(LONGEST_FAULT_MS / 2, LONGEST_FAULT_MS);
    return delayWatches(pod, world, ms, (kind) => kind === hidden);
  }),
  // Kubernetes replaces the pod of an unreachable node only after five minutes.
  "lose the node of a lagging controller": onPod("controller", (pod, world) => {
    const release = world.releases.get(pod.shard)!;
    if (pod.runs("interceptor")) return "is spared, as an interceptor must not lag so long";
    if (release.controllers < 2) return "is spared, as the only one";
    release.controllers = 1;
    for (const watch of world.network.allWatches())
      if (watch.process === pod) watch.silentUntil = world.scheduler.now + 2 * LONGEST_FAULT_MS;
    return forAWhile(world, () => (world.kill([pod]), world.replacePods()));
  }),
  "delay an interceptor's watches": onPod("interceptor", delaySomeWatches(0.6, LONGEST_INTERCEPTOR_LAG_MS)),
  "expire watches": ({ network, random, history }) => {
    for (const watch of network.allWatches()) if (random.chance(0.3)) watch.end(410);
    history.noteFault(1000, "all");
    return "";
  },
  "stop the API server": (world) => {
    world.network.down = true;
    for (const watch of world.network.allWatches()) watch.end(world.random.pick([undefined, 410]));
    return forAWhile(world, () => (world.network.down = false), LONGEST_FAULT_MS, "all");
  },
  "fail API requests": (world) => {
    world.network.errorRate = world.random.pick([0.05, 0.2, 0.4]);
    return `${world.network.errorRate} ${forAWhile(world, () => (world.network.errorRate = 0), 6000, "all")}`;
  },
  "refuse writes to HTTPRoutes": (world) => {
    world.network.refused = "HTTPRoute";
    return forAWhile(world, () => (world.network.refused = undefined));
  },
  "flush Redis": ({ redis }) => (redis.flush(), ""),
  "lapse all locks": inMidReconcile((_, { redis }) => (redis.lapseLocks(), "")),
  "lose Redis": (world) => {
    const { redis, random } = world;
    const state = (redis.state = random.pick(["down", "cut off"] as const));
    if (state === "down") redis.closeConnections();
    if (state === "down" && random.chance(0.5)) redis.flush();
    return `${state} ${forAWhile(world, () => ((redis.state = "up"), redis.closeConnections()), 8000)}`;
  },
};
