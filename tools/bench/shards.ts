/** 30 compact shards of 30 apps each on one API server, Redis and gateway, under traffic, while some are upgraded and killed. */
import { setTimeout as sleep } from "node:timers/promises";
import type { App } from "../../test/support/app.ts";
import type { Sandbox } from "../../test/support/sandbox.ts";
import type { ShardRelease } from "../../test/support/shard.ts";
import { Load } from "../../test/support/traffic.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench, Values } from "./support/bench.ts";
import { apiServerLoad } from "./support/api-server.ts";
import * as fleet from "./support/controller/fleet.ts";
import { memoryMiB } from "./support/usage.ts";

const SHARDS = 30;
const APPS = 30;
/** This many shards are upgraded, and as many others lose a pod. */
const DISTURBED = 10;
const WARM_INTERVAL_MS = 500;
const WAKE_INTERVAL_MS = 3000;
const PHASE_MS = 60_000;

interface Tenant {
  readonly shard: ShardRelease;
  readonly replicas: number;
  readonly warm: App;
  readonly sleeping: App[];
}

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  await sb.program("prometheus").stop();
  const tenants: Tenant[] = [];
  for (let i = 0; i < SHARDS; i++) tenants.push(await addTenant(sb, i));
  for (const { warm, sleeping } of tenants)
    for (const app of [warm, ...sleeping]) await waitFor(() => app.ready(), { timeoutMs: 600_000 });
  await fleet.finalWriteCount(sb);
  await sleep(PHASE_MS / 2);

  const pods = async () => (await Promise.all(tenants.map(({ shard }) => shard.pods()))).flat();
  const memory = async (): Promise<Values> => {
    const pids = (await pods()).map((pod) => pod.pid());
    const sum = (field: "VmRSS" | "RssAnon") => pids.reduce((total, pid) => total + memoryMiB(pid, field), 0);
    return {
      "All shards' pods, resident (MiB)": sum("VmRSS"),
      "Of that private (MiB)": sum("RssAnon"),
      "Redis, resident (MiB)": memoryMiB((await sb.redis()).pid()),
    };
  };
  const idle = await pods();
  let cpu = NaN;
  const rest = await apiServerLoad(sb, async () => (cpu = await fleet.cpuPercent(idle, PHASE_MS / 1000)));
  bench.record("at rest", { ...rest, ...(await memory()), "All shards' pods (% of a core)": cpu });

  let wakes = 0;
  const underTraffic = async (phase: string, disturb: () => Promise<unknown>) => {
    const warm = tenants.map((tenant) => tenant.warm.load({ concurrency: 1, intervalMs: WARM_INTERVAL_MS }));
    const wakeNext = () =>
      tenants[wakes % SHARDS]!.sleeping[Math.floor(wakes++ / SHARDS) % (APPS - 1)]!.request();
    const cold = new Load(wakeNext, { concurrency: 1, intervalMs: WAKE_INTERVAL_MS });
    const load = await apiServerLoad(sb, () => Promise.all([disturb(), sleep(PHASE_MS)]));
    const [woken, ...served] = await Promise.all([cold, ...warm].map((each) => each.stop()));
    const failedWith = (replicas: number) =>
      served.flatMap(({ failures }, i) => (tenants[i]!.replicas === replicas ? failures : [])).length;
    for (const failure of [woken!, ...served].flatMap(({ failures }) => failures))
      console.error(phase, failure);
    bench.record(phase, {
      ...load,
      ...(await memory()),
      "Requests to awake apps": served.reduce((sum, { total }) => sum + total, 0),
      "Failed, at shards of one replica": failedWith(1),
      "Failed, at shards of two": failedWith(2),
      "Wake-ups": woken!.total,
      "Failed wake-ups": woken!.failures.length,
    });
  };
  await underTraffic("traffic", async () => {});
  await underTraffic("upgrades", async () => {
    for (const { shard } of tenants.slice(0, DISTURBED)) await shard.upgrade({ log: { level: "warn" } });
  });
  await underTraffic("kills", async () => {
    for (const { shard } of tenants.slice(-DISTURBED)) {
      await (await shard.leader("controller")).signal("SIGKILL");
      await sleep(PHASE_MS / DISTURBED);
    }
    for (const { shard } of tenants) await shard.ready();
  });
}

/** Every other shard has two replicas. One app of each is always awake. */
async function addTenant(sb: Sandbox, index: number): Promise<Tenant> {
  const namespace = await sb.namespace(`team-${index}`, {});
  const replicas = 1 + (index % 2);
  const shard = await sb.installShard(`team-${index}`, {
    profile: "compact",
    compact: { replicas },
    selector: { namespaces: [namespace] },
  });
  const warm = await sb.app({ namespace, replicas: 1, spec: { replicas: { min: 1 } }, wait: false });
  const sleeping: App[] = [];
  await fleet.forEachApp(APPS - 1, async (name) =>
    sleeping.push(await sb.app({ namespace, name, spec: { scaledownPeriod: 10 }, wait: false })),
  );
  console.error(`${index + 1} of ${SHARDS} shards`);
  return { shard, replicas, warm, sleeping };
}
