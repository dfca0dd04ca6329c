/** What one namespace's flood costs the requests of another namespace at the same interceptor. */
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "../sandbox/shell.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench, Values } from "./support/bench.ts";
import type { LoadPlan } from "./support/proxy/clients.ts";
import { Stage } from "./support/proxy/stage.ts";
import { cpuMs } from "./support/usage.ts";

const SECONDS = 3;
/** The route's cap. These connections of a flood at a dead app are held, and only the others go on sending. */
const HELD = 1000;

interface Flood extends Pick<LoadPlan, "host" | "connections" | "perSecond"> {
  status: number;
}

const REFUSED = { host: "dead.test", connections: HELD + 100, status: 503 };
const SERVED = { host: "warm.test", connections: 100, status: 200 };
const FLOODS: Record<string, Flood> = {
  "refused, 5,000 a second": { ...REFUSED, perSecond: (5000 * REFUSED.connections) / 100 },
  "served, 5,000 a second": { ...SERVED, perSecond: 5000 },
  "refused, unthrottled": REFUSED,
  "served, unthrottled": SERVED,
};

/**
 * The flood's client and app share a core with the neighbour's, as real ones would not. So they get that core only while
 * it is idle, and the neighbour has an app of its own.
 */
export default async function (bench: Bench): Promise<void> {
  const [stage, neighbour] = [await Stage.open(bench), await Stage.open(bench)];
  await stage.start({ peers: false, neighbours: [neighbour] });
  const [app] = await Promise.all([stage.startApp(), neighbour.startApp(), stage.service("dead")]);
  await run("chrt", ["--all-tasks", "--idle", "--pid", "0", String(app.pid())]);
  await stage.route("dead");
  await stage.route("warm", { service: "app", port: 8080 });
  await neighbour.route("app");
  for (const host of ["warm.test", "app.test"]) await stage.serving(host);

  const { interceptor } = stage;
  const held = () => interceptor.metric("shardgate_held_requests");
  const measure = async (): Promise<Values> => {
    const [startedAt, before] = [performance.now(), cpuMs(interceptor.pid())];
    const plan = { host: "app.test", connections: 8, seconds: SECONDS, perSecond: 1000 };
    const { p50, p99 } = await neighbour.load(interceptor, plan);
    return {
      "A neighbour's p99, at 1,000 requests a second (ms)": p99,
      "Its median (ms)": p50,
      "The interceptor's CPU (%)":
        (100 * (cpuMs(interceptor.pid()) - before)) / (performance.now() - startedAt),
    };
  };
  const beside =
    ({ status, ...plan }: Flood) =>
    async (): Promise<Values> => {
      const seconds = SECONDS + 1.5;
      const flood = stage.load(interceptor, { ...plan, seconds }, { status, yielding: true });
      await sleep(700);
      if (status === 503) await waitFor(async () => (await held()) === HELD);
      const values = await measure();
      const { answers } = await flood;
      await waitFor(async () => (await held()) === 0);
      return { ...values, "The flood's answers a second": answers / seconds };
    };
  const flooded = Object.entries(FLOODS).map(([name, flood]) => [name, beside(flood)] as const);
  // This part is not measured. It lets V8 compile the paths of the floods.
  for (const flood of [REFUSED, SERVED]) await beside(flood)();
  await bench.alternate(7, { quiet: measure, ...Object.fromEntries(flooded) });
}
