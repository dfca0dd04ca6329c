/** How the interceptor grows with its routes: a lookup, a request, a change, and memory. */
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { ADMIN_PORT } from "../../shared/api/names.ts";
import { INTERCEPTOR_ROUTES } from "../../shared/api/resources.ts";
import { locate } from "../../shared/model/location.ts";
import { MatchTable } from "../../shared/model/match-table.ts";
import { makeMatch } from "../../shared/api/match.ts";
import { LOAD_PATH } from "../../shared/protocol/load-stream.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench, Values } from "./support/bench.ts";
import { Stage } from "./support/proxy/stage.ts";
import { cpuMs, memoryMiB } from "./support/usage.ts";

const counted = (routes: number) => `${routes.toLocaleString("en")} routes`;

export default async function (bench: Bench): Promise<void> {
  await bench.alternate(
    9,
    Object.fromEntries([100, 10_000].map((routes) => [counted(routes), lookups(routes)])),
  );

  const stage = await Stage.open(bench);
  await stage.start({ control: false });
  await stage.startApp();
  let routes = 0;
  const growTo = async (total: number, create: (name: string) => Promise<unknown>): Promise<void> => {
    // The add-on would rebuild its table all the while, and take the API server's core.
    await stage.proxies["add-on"]?.signal("SIGSTOP");
    await Promise.all(
      Array.from({ length: 16 }, async () => {
        while (routes < total) await create(`r${routes++}`);
      }),
    );
    await stage.proxies["add-on"]?.signal("SIGCONT");
    await waitFor(async () => (await stage.interceptor.metric("shardgate_served_routes")) === total);
  };
  const toApp = (name: string) => stage.route(name, { service: "app", port: 8080 });
  const withService = (name: string) =>
    Promise.all([toApp(name), stage.service(name, { clusterIP: "None", selector: { app: name } })]);

  await growTo(100, withService);
  await changes(bench, stage, routes);

  await growTo(1000, withService);
  await stage.restartInterceptor();
  await stage.serving("r999.test");
  await sleep(3000);
  for (const [subject, proxy] of Object.entries(stage.proxies)) {
    bench.record(subject, {
      "Resident memory, 1,000 routes, Services and EndpointSlices (MiB)": memoryMiB(proxy.pid()),
      "Of that, not program files (MiB)": memoryMiB(proxy.pid(), "RssAnon"),
    });
  }

  await growTo(10_000, toApp);
  await spread(bench, stage, routes);
  await changes(bench, stage, routes);
}

/** The same traffic goes to one route, and then to all in turn. The first route's host has been edited. */
async function spread(bench: Bench, stage: Stage, routes: number): Promise<void> {
  await stage.sandbox.patch(INTERCEPTOR_ROUTES, stage.namespace, "r0", {
    spec: { rules: [{ hosts: ["r0.test"] }] },
  });
  await stage.serving("r0.test");
  const plan = (hosts: number) => ({ host: "r#.test", hosts, connections: 64, seconds: 3 });
  const cost = (hosts: number) => async () => {
    // After two seconds of this traffic, the reports of the routes' load are as they will stay.
    await stage.load(stage.interceptor, { ...plan(hosts), seconds: 2 });
    const { perCpuSecond } = await stage.cost(stage.interceptor, plan(hosts));
    return { "One request, by the routes that have traffic (µs of CPU)": 1e6 / perCpuSecond };
  };
  // This reads the reports in place of the scalers, which are stopped.
  const reader = get(`${await stage.interceptor.url(ADMIN_PORT)}${LOAD_PATH}`, (reports) => reports.resume());
  await stage.warmUp(stage.interceptor, plan(routes), 60_000);
  await bench.alternate(7, { "one route": cost(1), [counted(routes)]: cost(routes) });
  reader.on("error", () => {}).destroy();
}

/** A third each: a host of its own, a wildcard, and a path of one shared host. */
function lookups(routes: number): () => Values {
  const table = new MatchTable<number>();
  const requests = Array.from({ length: routes }, (_, i) => {
    const [host, path] = [
      [`app${i}.example.com`, "/"],
      [`*.app${i}.example.com`, "/"],
      ["shared.example.com", `/app${i}/v1`],
    ][i % 3]!;
    table.set(makeMatch(host!, path!, []), i);
    return {
      authority: host!.replace("*", "www"),
      target: `${path === "/" ? "" : path}/items/1?a=b`,
      fields: [],
    };
  });
  const count = 200_000;
  const nanoseconds = (busy: number): number => {
    const before = process.cpuUsage();
    for (let i = 0; i < count; i++) {
      const wanted = ((i * 7919) % busy) * (routes / busy);
      if (table.find(locate(requests[wanted]!)) !== wanted) throw new Error(`route ${wanted} was not found`);
    }
    const { user, system } = process.cpuUsage(before);
    return ((user + system) * 1000) / count;
  };
  // The second measure differs from the first only by the processor's cache misses.
  return () => ({
    "One lookup, traffic on 100 routes (ns of CPU)": nanoseconds(100),
    "One lookup, traffic on all routes (ns of CPU)": nanoseconds(routes),
  });
}

/** Measures the CPU time from an edit of a host until the process is idle, and checks that it then serves the new host. */
async function changes(bench: Bench, stage: Stage, routes: number): Promise<void> {
  const proxies = Object.entries(stage.proxies);
  await stage.serving(`r${routes - 1}.test`);
  for (let round = -3; round < (bench.options.rounds ?? 11); round++) {
    const host = `edit${routes}-${round}.test`;
    const before = proxies.map(([, proxy]) => cpuMs(proxy.pid()));
    await stage.sandbox.patch(INTERCEPTOR_ROUTES, stage.namespace, "r0", {
      spec: { rules: [{ hosts: [host] }] },
    });
    await quiet(proxies.map(([, proxy]) => proxy.pid()));
    const used = proxies.map(([, proxy], i) => cpuMs(proxy.pid()) - before[i]!);
    for (const [i, [subject, proxy]] of proxies.entries()) {
      const { status } = await stage.sandbox.request(host, { via: await proxy.url(8080) });
      if (round < 0) await stage.serving(host);
      else if (status !== 200) throw new Error(`${subject} had not taken in the change when it fell quiet`);
      else bench.record(subject, { [`One route change at ${counted(routes)} (ms of CPU)`]: used[i]! });
    }
  }
}

/** Waits for a tenth of a second in which these processes do next to nothing. */
async function quiet(pids: number[]): Promise<void> {
  const total = () => pids.reduce((sum, pid) => sum + cpuMs(pid), 0);
  for (let before = -Infinity; total() - before > 0.5; await sleep(100)) before = total();
}
