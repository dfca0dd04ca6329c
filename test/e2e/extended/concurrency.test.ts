/** The limit per pod under faults, and bursts without a limit. The echo app counts its own open requests. */
import { connect } from "node:http2";
import { json } from "node:stream/consumers";
import { beforeAll, expect, test } from "@jest/globals";
import { type App, type Pod, type ShardRelease, unique, usePrivateSandbox } from "../../support/index.ts";

const sb = usePrivateSandbox();
let namespace: string;
let shard: ShardRelease;

beforeAll(async () => {
  namespace = await sb.namespace("limit", {});
  shard = await sb.installShard(unique("limit"), {
    selector: { namespaces: [namespace] },
    interceptor: { replicas: 3 },
  });
});

async function limitedApp() {
  const app = await sb.app({
    namespace,
    annotations: { "shardgate.dev/max-concurrency-per-pod": "1" },
    spec: { replicas: { max: 1 } },
  });
  expect((await app.request()).status).toBe(200);
  return app;
}

test("explain shows the limit, and the target that follows from it", async () => {
  const { name } = await limitedApp();
  expect(await sb.cli("explain", name, "-n", namespace)).toMatch(
    /concurrency 1 each.*at most 1 open in a pod/,
  );
});

const loadThrough = async (app: App, interceptor: Pod) =>
  app.load({ via: await interceptor.url(8080), concurrency: 3, intervalMs: 0, path: "/?delay=20" });
const peakOf = async (app: App, interceptor: Pod) =>
  (await app.request({ via: await interceptor.url(8080), path: "/?load" })).json.load.peak;

test("a burst of 900 is shared among pods that get ready one after another", async () => {
  const app = await sb.app({
    namespace,
    annotations: { "shardgate.dev/wake-replicas": "5" },
    spec: { replicas: { max: 5 } },
    command: [
      "sh",
      "-c",
      // Consecutive addresses make the pods start a second apart.
      `sleep $((2 + \${POD_IP##*.} % 5)); exec ${process.execPath} ${process.cwd()}/tools/echo/main.ts`,
    ],
    container: { env: [{ name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }] },
  });
  const interceptors = await shard.pods("interceptor");
  const sessions = await Promise.all(interceptors.map(async (pod) => connect(await pod.url(8080))));
  const podOf = async (_: unknown, i: number) => {
    const stream = sessions[i % 3]!.request({ ":authority": app.host, ":path": "/?delay=10000" });
    return ((await json(stream)) as any).pod;
  };
  const pods = await Promise.all(Array.from({ length: 900 }, podOf));
  for (const session of sessions) session.close();
  const shares = [...Map.groupBy(pods, (pod) => pod).values()].map(({ length }) => length);
  console.info(`the pods served ${shares.join(", ")}`);
  expect(shares.length).toBeGreaterThanOrEqual(4);
  expect(Math.max(...shares)).toBeLessThan(450);
  await app.remove();
});

test("a killed interceptor fails only its own requests, and the limit is reached again", async () => {
  const app = await limitedApp();
  const [victim, ...others] = await shard.pods("interceptor");
  const doomed = await loadThrough(app, victim!);
  const loads = await Promise.all(others.map((pod) => loadThrough(app, pod)));
  await doomed.more(20);
  await victim!.signal("SIGKILL");
  await doomed.stop();
  for (const load of loads) await load.more(50);
  for (const load of loads) expect((await load.stop()).failures).toEqual([]);
  // The app may still work on the request that the killed interceptor had open.
  expect(await peakOf(app, others[0]!)).toBeLessThanOrEqual(2);
  await shard.rolledOut();
});

test("a hung interceptor delays the others' requests for a while, and joins again when it recovers", async () => {
  const app = await limitedApp();
  const interceptors = await shard.pods("interceptor");
  const loads = await Promise.all(interceptors.map((pod) => loadThrough(app, pod)));
  await loads[0]!.more(20);
  await interceptors[0]!.signal("SIGSTOP");
  await loads[1]!.more(20);
  await interceptors[0]!.signal("SIGCONT");
  for (const load of loads) await load.more(20);
  for (const load of loads) expect((await load.stop()).failures).toEqual([]);
  expect(await peakOf(app, interceptors[1]!)).toBe(1);
  await shard.rolledOut();
});

test("the limit holds, and requests flow, without the API server and Redis", async () => {
  const app = await limitedApp();
  const interceptors = await shard.pods("interceptor");
  const loads = await Promise.all(interceptors.map((pod) => loadThrough(app, pod)));
  const stopped = [await sb.redis(), sb.program("kube-apiserver")];
  for (const program of stopped) await program.signal("SIGSTOP");
  try {
    for (const load of loads) await load.more(100);
  } finally {
    for (const program of stopped) await program.signal("SIGCONT");
  }
  for (const load of loads) expect((await load.stop()).failures).toEqual([]);
  expect(await peakOf(app, interceptors[0]!)).toBe(1);
});
