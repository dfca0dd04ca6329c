/** The request path: its cost, the end of a hold, a neighbour's flood, and large bodies. */
import { setTimeout as sleep } from "node:timers/promises";
import { ENDPOINT_SLICES } from "../../shared/api/resources.ts";
import type { Pod } from "../../test/support/pod.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench } from "./support/bench.ts";
import { Stage } from "./support/proxy/stage.ts";
import { cpuMs, memoryMiB, peakMemoryMiB } from "./support/usage.ts";

export default async function (bench: Bench): Promise<void> {
  const stage = await Stage.open(bench);
  await stage.start();
  const app = await stage.startApp();
  await stage.route("app");

  await release(bench, stage, app);
  if (bench.options.haproxy) await stage.startHaproxy(bench.options.haproxy, app);
  await throughput(bench, stage);
  await largeBodies(bench, stage);
  await flood(bench, stage);
}

/** The clock starts just before the write that makes the endpoint ready, so it includes the API server's share. */
async function release(bench: Bench, stage: Stage, app: Pod): Promise<void> {
  const { sandbox, namespace } = stage;
  const endpoints = (ready: boolean) => [{ addresses: [app.ip], conditions: { ready } }];
  const setReady = (ready: boolean) =>
    sandbox.patch(ENDPOINT_SLICES, namespace, "cold", { endpoints: endpoints(ready) });
  await stage.service("cold");
  await sandbox.kube.create(ENDPOINT_SLICES, {
    metadata: { name: "cold", namespace, labels: { "kubernetes.io/service-name": "cold" } },
    addressType: "IPv4",
    // This port closes each connection, since no proxy can have one open to a pod that has only just started.
    ports: [{ name: "http", port: 8081 }],
    endpoints: endpoints(true),
  });
  await stage.route("cold");
  await stage.serving("cold.test", "/1");

  await bench.alternate(
    60,
    stage.each(async (proxy) => {
      const via = await proxy.url(8080);
      // The round is repeated in the rare case that the request overtook the change, and so was never held.
      return waitFor(async () => {
        await setReady(false);
        await sleep(40);
        const answered = sandbox
          .request("cold.test", { via, path: "/1" })
          .then(({ headers }) => ({ headers, at: performance.now() }));
        await sleep(60);
        const readyAt = performance.now();
        const [{ headers, at }] = await Promise.all([answered, setReady(true)]);
        return (
          headers["x-keda-http-cold-start"] === "true" && {
            "Ready endpoint to the held request's answer (ms)": at - readyAt,
          }
        );
      });
    }),
  );
}

async function throughput(bench: Bench, stage: Stage): Promise<void> {
  const plan = { host: "app.test", connections: 64, seconds: 2 };
  await stage.serving(plan.host);
  for (const proxy of Object.values(stage.proxies)) {
    // The warm-up is a number of requests, because on a busy machine V8 is still compiling after two seconds.
    for (let answered = 0; answered < 20_000;) answered += (await stage.load(proxy, plan)).answers;
  }
  await bench.alternate(
    6,
    stage.each(async (proxy) => {
      const before = cpuMs(proxy.pid());
      const { answers, p99 } = await stage.load(proxy, plan);
      return {
        "Requests per CPU-second, 1 KiB, 64 connections": (answers * 1000) / (cpuMs(proxy.pid()) - before),
        "Their p99 (ms)": p99,
        "Resident memory under that load (MiB)": memoryMiB(proxy.pid()),
      };
    }),
  );
}

async function largeBodies(bench: Bench, stage: Stage): Promise<void> {
  const { interceptor } = stage;
  await stage.route("large", { service: "app", port: 8081 });
  const via = await interceptor.url(8080);
  await waitFor(async () => (await stage.sandbox.request("large.test", { via, path: "/1" })).status === 200);
  for (const [direction, method] of Object.entries({ upload: "PUT", download: "GET" })) {
    for (const mebibytes of [128, 1024]) {
      const peak = await peakMemoryMiB(interceptor.pid(), () =>
        stage.client("transfer.ts", [interceptor.ip, "large.test", method, String(mebibytes * 2 ** 20)]),
      );
      bench.record(`${mebibytes} MiB`, { [`Peak resident memory, ${direction} to a slow peer (MiB)`]: peak });
    }
  }
}

/** The first 1,000 connections fill the route's cap, and the other 100 send requests that are refused. */
async function flood(bench: Bench, stage: Stage): Promise<void> {
  const { interceptor } = stage;
  const held = () => interceptor.metric("shardgate_held_requests");
  await stage.service("dead");
  await stage.route("dead");
  await waitFor(async () => (await interceptor.metric("shardgate_served_routes")) === 4);

  const neighbour = async () => {
    const { p50, p99 } = await stage.load(interceptor, {
      host: "app.test",
      connections: 8,
      seconds: 5,
      perSecond: 1000,
    });
    return { "A neighbour's p99, at 1,000 requests a second (ms)": p99, "Its median (ms)": p50 };
  };
  const flooded = (perSecond?: number) => async () => {
    // The flood runs at a low priority, because it shares a core with the neighbour's client and app, and a real flood would not.
    const refused = stage.load(
      interceptor,
      { host: "dead.test", connections: 1100, seconds: 7, perSecond },
      { status: 503, nice: 19 },
    );
    await waitFor(async () => (await held()) === 1000);
    const values = await neighbour();
    const { answers } = await refused;
    await waitFor(async () => (await held()) === 0);
    return { ...values, "The flood's 503s": answers };
  };
  // This part is not measured. It lets V8 compile the path of a refusal.
  await flooded()();
  // The rate is spread over 1,100 connections, but 1,000 of them are held, so only 100 go on sending.
  await bench.alternate(5, {
    quiet: neighbour,
    "flood of 5,000 a second": flooded(5000 * 11),
    "unthrottled flood": flooded(),
  });
}
