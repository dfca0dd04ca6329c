import { beforeAll, describe, expect, test } from "@jest/globals";
import type { Mark } from "../../support/audit.ts";
import { type App, type Pod, type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { expectCounts, keepOpen, reaches, reports, SLEEPY, staysAt } from "../../support/scaling.ts";

const sb = useSandbox();
let namespace: string;
let shard: ShardRelease;
/** Throughout this file, this app has a target of two and two open requests on each of two interceptors. */
let busy: App;
let requests: (() => Promise<void>)[];
let interceptors: Pod[];
let mark: Mark;

const sleeper = () => sb.app({ namespace, spec: SLEEPY });
const silent = async () =>
  (await shard.leader("scaler")).metric("shardgate_scaler_interceptors", { state: "silent" });

beforeAll(async () => {
  namespace = await sb.namespace("faults", {});
  shard = await sb.installShard(unique("faults"), {
    selector: { namespaces: [namespace] },
    scaling: { stableWindow: "3s" },
    leaderElection: { leaseDuration: "3s" },
    scaler: { replicas: 2 },
    interceptor: { replicas: 2 },
  });
  busy = await sb.app({ namespace, spec: { ...SLEEPY, scalingMetric: { concurrency: { targetValue: 2 } } } });
  interceptors = await shard.pods("interceptor");
  const urls = await Promise.all(interceptors.map((pod) => pod.url(8080)));
  requests = urls.flatMap((url) => [keepOpen(busy, url), keepOpen(busy, url)]);
  await reaches(busy, 2);
  mark = await sb.audit.mark();
});

describe("missing data is not idleness", () => {
  test("while the leader hangs the other replica wakes apps and takes over, and the old one writes nothing stale", async () => {
    const app = await sleeper();
    const leader = await shard.leader("scaler");
    await Promise.all([reports(app, "Asleep", "Awake"), reports(busy, "Awake", "Awake")]);
    const beforeHang = await sb.audit.mark();
    await leader.signal("SIGSTOP");
    try {
      expect((await app.request()).status).toBe(200);
      await reaches(app, 0);
    } finally {
      await leader.signal("SIGCONT");
    }
    await waitFor(() =>
      expect(leader.logs()).toContainEqual(expect.objectContaining({ msg: "no longer leading" })),
    );
    await waitFor(
      async () => (await leader.metric("shardgate_scaler_interceptors", { state: "reporting" })) === 2,
    );
    expect(await sb.audit.writesSince(beforeHang, { pod: leader.name })).toEqual([]);
    await expectCounts(sb, mark, busy, []);
  });

  test("a request that is held while every scaler is dead wakes its app when one returns", async () => {
    const app = await sleeper();
    const scalers = await shard.pods("scaler");
    await Promise.all(scalers.map((pod) => pod.stop()));
    const answer = app.request();
    await staysAt(app, 0, 1000);
    await Promise.all(scalers.map((pod) => pod.start()));
    expect((await answer).status).toBe(200);
    await reaches(app, 0);
    await expectCounts(sb, mark, busy, []);
  });

  test("a tenant's pod that poses as an interceptor is never asked, and a scaler takes no counts", async () => {
    // A Service of the interceptors' name, in the tenant's namespace, in front of a pod of the tenant's.
    const name = `shardgate-${shard.name}-interceptor`;
    const spec = { selector: { app: busy.name }, ports: [{ name: "admin", port: 8080 }] };
    await sb.apply({ apiVersion: "v1", kind: "Service", metadata: { namespace, name }, spec });
    const scaler = await shard.leader("scaler");
    for (const port of [9091, 2223]) {
      const via = await scaler.url(port);
      expect((await sb.request("scaler", { via, method: "POST", path: "/load", body: "{}" })).status).toBe(
        404,
      );
    }
    await staysAt(busy, 2, 1500);
    expect(await scaler.metric("shardgate_scaler_interceptors")).toBe(2);
  });

  test("when one of two interceptors hangs, nothing shrinks and the other still wakes apps", async () => {
    const app = await sleeper();
    const [hung, healthy] = interceptors as [Pod, Pod];
    await hung.signal("SIGSTOP");
    try {
      await waitFor(async () => (await silent()) === 1);
      expect((await app.request({ via: await healthy.url(8080) })).status).toBe(200);
      await staysAt(busy, 2, 4000);
    } finally {
      await hung.signal("SIGCONT");
    }
    await reaches(app, 0);
    await expectCounts(sb, mark, busy, []);
  });

  test("a terminating interceptor's requests count until they end, and its successor is no cause to shrink", async () => {
    await interceptors[0]!.delete();
    await shard.rolledOut();
    await staysAt(busy, 2);
    await Promise.all(requests.splice(0, 2).map((end) => end()));
    await reaches(busy, 1);
    await expectCounts(sb, mark, busy, [1]);
  });

  test("when an interceptor dies with an app's last requests, the app sleeps a whole period later", async () => {
    const killedAt = Date.now();
    await interceptors[1]!.signal("SIGKILL");
    await reaches(busy, 0);
    await expectCounts(sb, mark, busy, [1, 0]);
    const writes = await sb.audit.writesSince(mark, {
      name: busy.name,
      resource: "deployments/scale",
      code: 200,
    });
    expect(writes.at(-1)!.time - killedAt).toBeGreaterThanOrEqual(SLEEPY.scaledownPeriod * 1000);
  });
});
