/** The request path: its cost, the end of a hold, and large bodies. */
import { setTimeout as sleep } from "node:timers/promises";
import { ENDPOINT_SLICES } from "../../shared/api/resources.ts";
import type { Pod } from "../../test/support/pod.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench } from "./support/bench.ts";
import type { LoadPlan } from "./support/proxy/clients.ts";
import { Stage } from "./support/proxy/stage.ts";
import { memoryMiB, peakMemoryMiB } from "./support/usage.ts";

/** Each keeps 64 requests open. */
const LOADS: Record<string, Partial<LoadPlan>> = {
  "1 KiB": {},
  "100 KiB": { path: "/large" },
  "HTTP/2": { connections: 4, streams: 16 },
  "new connections": { reconnect: true },
};

export default async function (bench: Bench): Promise<void> {
  const stage = await Stage.open(bench);
  await stage.start();
  const app = await stage.startApp();
  await stage.route("app");

  await release(bench, stage, app);
  if (bench.options.haproxy) await stage.startHaproxy(bench.options.haproxy, app);
  await throughput(bench, stage);
  await largeBodies(bench, stage);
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
  await stage.serving("app.test");
  for (const [name, load] of Object.entries(LOADS)) {
    const plan = { host: "app.test", connections: 64, seconds: 2, ...load };
    const isFirst = load === LOADS["1 KiB"];
    for (const proxy of Object.values(stage.proxies))
      await stage.warmUp(proxy, plan, isFirst ? 40_000 : 10_000);
    await bench.alternate(
      isFirst ? 12 : 6,
      stage.each(async (proxy) => {
        const { perCpuSecond, p99 } = await stage.cost(proxy, plan);
        return {
          [`Requests per CPU-second, ${name}`]: perCpuSecond,
          [`Their p99, ${name} (ms)`]: p99,
          [`Resident memory under that load, ${name} (MiB)`]: memoryMiB(proxy.pid()),
        };
      }),
    );
  }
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
