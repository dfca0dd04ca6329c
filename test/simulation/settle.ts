/** The end of a schedule: the cluster must become right, and then stay silent. */
import { PERIODS } from "./shards.ts";
import { Violation, type World } from "./world.ts";

/** Lets virtual time pass, and throws if a rule is broken meanwhile. */
export type Advance = (ms: number) => Promise<void>;

/** The longest back-off, and a few periods one after another. */
const SETTLE_LIMIT_MS = 120_000;
const QUIET_MS = PERIODS.failover + 2000;

export async function settle(
  world: World,
  advance: Advance,
  findShortfall: () => string | undefined,
): Promise<void> {
  const { scheduler, network } = world;
  const deadline = scheduler.now + SETTLE_LIMIT_MS;
  for (let quietMs = 0; quietMs < QUIET_MS;) {
    network.writes = [];
    await advance(1000);
    const shortfall = findShortfall();
    quietMs = shortfall || network.writes.length > 0 ? 0 : quietMs + 1000;
    if (quietMs > 0 || scheduler.now < deadline) continue;
    if (shortfall) throw new Violation("convergence", shortfall);
    throw new Violation("silence", `writes go on: ${network.writes.join("; ")}`);
  }
}

/** `/scale` cannot be watched, and no resync comes within a schedule. A new leader reads every count. */
export function restartScalers(world: World): void {
  for (const pod of world.pods) if (pod.runs("scaler")) pod.terminate();
  world.replacePods();
  world.history.noteFault(PERIODS.lease);
}

/** New processes, new leaders and an empty Redis bring every key back. */
export async function checkSilence(world: World, advance: Advance): Promise<void> {
  world.trace?.("== settled; restart all controllers and scalers");
  for (const pod of world.pods) if (pod.runs("controller") || pod.runs("scaler")) pod.terminate();
  await advance(500);
  world.redis.flush();
  world.replacePods();
  // A new process takes as long as the old one did to find that a shard is dead.
  const anyLost = [...world.releases.values()].some(({ lost }) => lost);
  await advance(anyLost ? QUIET_MS + PERIODS.lease : PERIODS.lease);
  // A new compact pod is also a new interceptor, which the front slices must list.
  const writes = world.network.writes.filter((write) => !/-compact-\d+: patch EndpointSlice/.test(write));
  if (writes.length > 0) throw new Violation("silence", `a restart caused writes: ${writes.join("; ")}`);
}
