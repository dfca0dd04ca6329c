/** What a limit of one request per pod costs with three interceptors: idle time in the pods, and latency without a queue. */
import { join } from "node:path";
import { MAX_CONCURRENCY_ANNOTATION } from "../../shared/api/scaling.ts";
import type { App } from "../../test/support/app.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench, Values } from "./support/bench.ts";
import type { LimitPlan, LimitReport } from "./support/limit/clients.ts";
import { cpuMs } from "./support/usage.ts";

const ROUNDS = 6;
const WORK_MS = 50;
const CLIENTS = join(import.meta.dirname, "support/limit/clients.ts");

export default async function (bench: Bench): Promise<void> {
  const sb = await bench.sandbox();
  const namespace = await sb.namespace("limit", {});
  const shard = await sb.installShard("limit", {
    selector: { namespaces: [namespace] },
    interceptor: { replicas: 3 },
  });
  const interceptors = await shard.pods("interceptor");
  const cpu = (): number => interceptors.reduce((sum, pod) => sum + cpuMs(pod.pid()), 0);

  const start = async (limit: number, pods: number): Promise<App> => {
    const annotations = { [MAX_CONCURRENCY_ANNOTATION]: String(limit) };
    const app = await sb.app({
      namespace,
      annotations,
      replicas: pods,
      spec: { replicas: { min: pods, max: pods } },
    });
    await waitFor(async () => (await app.pods()).filter(({ ready }) => ready).length === pods);
    return app;
  };
  const run = async ({ host }: App, plan: Omit<LimitPlan, "ips" | "host">): Promise<LimitReport> => {
    const whole: LimitPlan = { ips: interceptors.map(({ ip }) => ip), host, ...plan };
    return JSON.parse(await sb.exec(process.execPath, [CLIENTS, JSON.stringify(whole)]));
  };
  const [free, one, two, eight, roomy] = [
    await start(0, 2),
    await start(1, 1),
    await start(1, 2),
    await start(1, 8),
    await start(100, 2),
  ];
  for (const app of [free, one, two, eight, roomy]) await run(app, { clients: 24, seconds: 4, workMs: 0 });

  const queued = (app: App, pods: number) => async (): Promise<Values> => {
    const { busy, peak } = await run(app, { clients: 6 * pods, seconds: 4, workMs: WORK_MS });
    return {
      "The least busy pod, with a queue (%)": 100 * Math.min(...busy),
      "Most requests open in a pod": peak,
    };
  };
  await bench.alternate(ROUNDS, {
    "1 pod": queued(one, 1),
    "2 pods": queued(two, 2),
    "8 pods": queued(eight, 8),
  });

  const lone = (app: App) => async (): Promise<Values> => {
    const before = cpu();
    const { p50, p99, requests } = await run(app, { clients: 1, seconds: 4, workMs: WORK_MS });
    return {
      "Without a queue, time outside the app (ms)": p50,
      "Its p99 (ms)": p99,
      "CPU of all interceptors for a request (ms)": (cpu() - before) / requests,
    };
  };
  await bench.alternate(ROUNDS, { "no limit": lone(free), "limit of 1": lone(two) });

  const flat = (app: App) => async (): Promise<Values> => ({
    "Requests per second, for an app that takes no time":
      (await run(app, { clients: 48, seconds: 2, workMs: 0 })).requests / 2,
  });
  await bench.alternate(ROUNDS, {
    "no limit": flat(free),
    "limit of 100, 2 pods": flat(roomy),
    "limit of 1, 8 pods": flat(eight),
  });
}
