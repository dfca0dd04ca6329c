/** The echo app counts its own open requests, and tells the most that it has ever had. */
import { beforeAll, expect, test } from "@jest/globals";
import { componentName } from "../../../shared/api/names.ts";
import { type App, type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { settledOn } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("limit");
const LIMIT = "shardgate.dev/max-concurrency-per-pod";
let namespace: string;
let left: ShardRelease;
let right: ShardRelease;

beforeAll(async () => {
  namespace = await sb.namespace("limit", {});
  const install = (side: string, replicas: number) =>
    sb.installShard(`${suite}-${side}`, {
      selector: { namespaces: [namespace], labels: `side=${side}` },
      handover: { drainPeriod: "1s" },
      interceptor: { replicas, shutdown: { delay: "1s" } },
    });
  [left, right] = await Promise.all([install("left", 3), install("right", 1)]);
});

/** Asks each pod directly, so call it only after the load has stopped. */
async function peaks(app: App) {
  const ask = async (url: string) => (await app.request({ via: url, path: "/?load" })).json.load.peak;
  return Promise.all((await app.pods()).map(async (pod) => ask(await pod.url(8080))));
}

test("no pod has two requests open, through a rollout of three interceptors and a move to another shard", async () => {
  const app = await sb.app({
    namespace,
    labels: { side: "left" },
    annotations: { [LIMIT]: "1" },
    spec: { replicas: { max: 2 } },
  });
  const load = app.load({ concurrency: 12, intervalMs: 0, path: "/?delay=50" });
  // The queue is the only load that could call for a second pod.
  await waitFor(async () => expect((await app.pods()).filter(({ ready }) => ready)).toHaveLength(2));
  await load.more(50);

  const deployment = `deployment/${componentName(left.name, "interceptor")}`;
  await sb.kubectl("rollout", "restart", deployment, `--namespace=${left.namespace}`);
  await left.rolledOut();
  await load.more(50);

  // These stand for a gateway that is slow to change, so that both shards have requests for a while.
  const lagging = app.load({ via: await left.proxy(), concurrency: 4, intervalMs: 0, path: "/?delay=50" });
  await app.patch({ metadata: { labels: { side: "right" } } });
  const served = () =>
    right.metric("interceptor", "interceptor_request_count_total", { route_name: app.name });
  await waitFor(async () => expect(await served()).toBeGreaterThan(30));
  await lagging.more(10);
  expect((await lagging.stop()).failures).toEqual([]);
  await settledOn(app, right.name);

  expect((await load.stop()).failures).toEqual([]);
  expect(await peaks(app)).toEqual([1, 1]);
  const warnings = [...(await left.logs("interceptor")), ...(await right.logs("interceptor"))];
  expect(warnings.filter(({ msg }) => /does not answer/.test(msg))).toEqual([]);
});
