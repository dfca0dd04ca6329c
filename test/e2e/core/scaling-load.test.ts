import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import type { Mark } from "../../support/audit.ts";
import { type App, type AppOptions, useSandbox, waitFor } from "../../support/index.ts";
import { eventsOf } from "../../support/ownership.ts";
import {
  countsWritten,
  expectCounts,
  keepOpen,
  reaches,
  scaleWrites,
  SLEEPY,
  staysAt,
  TWO_PERIODS_MS,
} from "../../support/scaling.ts";

// The shard `general` has a stable window of 10 s and a panic window of 2 s.
const sb = useSandbox();
const general = sb.shard("general");
let namespace: string;
let mark: Mark;

beforeAll(async () => {
  namespace = await sb.namespace("load");
  mark = await sb.audit.mark();
});

const appWith = (spec: object, options: Partial<AppOptions> = {}) => sb.app({ namespace, spec, ...options });
const concurrency = (targetValue: number) => ({ scalingMetric: { concurrency: { targetValue } } });
const open = (app: App, count: number) => Array.from({ length: count }, () => keepOpen(app));
const close = (requests: (() => Promise<void>)[]) => Promise.all(requests.map((end) => end()));
const counts = (app: App) => countsWritten(sb, mark, app);

describe("native scaling of real pods", () => {
  test.concurrent(
    "a step up and a step down are followed without flapping, and each change has its Event",
    async () => {
      const app = await appWith({ ...SLEEPY, ...concurrency(4) });
      const requests = open(app, 12);
      await reaches(app, 3);
      const route = { route_namespace: namespace, route_name: app.name };
      await waitFor(async () => {
        expect(await general.metric("scaler", "shardgate_scaler_desired_replicas", route)).toBe(3);
        const load = await general.metric("scaler", "shardgate_scaler_load", { ...route, window: "panic" });
        expect(load).toBeCloseTo(12, 0);
      });
      await close(requests.splice(3));
      await reaches(app, 1);
      await close(requests);
      await reaches(app, 0);

      await waitFor(async () => (await counts(app)).at(-1) === 0);
      const written = await counts(app);
      const peak = written.indexOf(3);
      expect(written.slice(0, peak + 1)).toEqual(
        [...new Set(written.slice(0, peak + 1))].sort((a, b) => a - b),
      );
      expect(written.slice(peak)).toEqual([...new Set(written.slice(peak))].sort((a, b) => b - a));
      await waitFor(async () => {
        const events = (await eventsOf(sb, app)).filter(({ message }) =>
          message.startsWith("scaled Deployment"),
        );
        expect(events).toHaveLength(written.length);
        expect(new Set(events.map(({ reason }) => reason))).toEqual(
          new Set(["Woken", "ScaledUp", "ScaledDown", "Idle"]),
        );
        expect(events.find(({ reason }) => reason === "ScaledUp")?.message).toMatch(
          /concurrency is [\d.]+ .* target of 4/,
        );
      });
      expect(await app.condition("Scaling")).toBeUndefined();
    },
  );

  test.concurrent("a ramp is followed one replica at a time, by targetPendingRequests", async () => {
    const app = await appWith({ ...SLEEPY, targetPendingRequests: 2 });
    const requests = [];
    for (const replicas of [1, 2, 3]) {
      requests.push(...open(app, 2));
      await reaches(app, replicas);
    }
    await close(requests);
    await reaches(app, 0);
    await expectCounts(sb, mark, app, [1, 2, 3, 0]);
  });

  test.concurrent("a burst stops at replicas.max, and idleness at replicas.min", async () => {
    const app = await appWith({ ...SLEEPY, ...concurrency(1), replicas: { min: 1, max: 2 } });
    await reaches(app, 1);
    const requests = open(app, 30);
    await reaches(app, 2);
    await close(requests);
    await reaches(app, 1);
    await staysAt(app, 1);
    await expectCounts(sb, mark, app, [1, 2, 1]);
  });

  test.concurrent(
    "an InterceptorRoute scales on its rate, which falls steadily when traffic stops dead",
    async () => {
      const app = await appWith(
        { scalingMetric: { requestRate: { targetValue: 2, window: "16s", granularity: "1s" } } },
        {
          name: "rate",
          kind: "InterceptorRoute",
          annotations: {
            "shardgate.dev/scale-target": "rate",
            "shardgate.dev/max-replicas": "2",
            "shardgate.dev/scaledown-period": "20s",
          },
        },
      );
      const rate = () =>
        general.metric("scaler", "shardgate_scaler_load", {
          route_namespace: namespace,
          route_name: app.name,
          metric: "rate",
          window: "stable",
        });
      // Several clients keep the rate above the target even when answers are slow.
      const load = app.load({ concurrency: 5, intervalMs: 500 });
      await reaches(app, 2);
      await load.more(100);
      expect((await load.stop()).failures).toEqual([]);

      const rates: number[] = [];
      await waitFor(async () => rates[rates.push(await rate()) - 1] === 0);
      const steps = [...new Set(rates)];
      const falling = steps.slice(steps.indexOf(Math.max(...steps)));
      expect(falling.length).toBeGreaterThan(4);
      expect(falling.slice(-4)).toEqual(falling.slice(-4).sort((a, b) => b - a));
      await reaches(app, 0);
    },
  );

  test.concurrent("sparse, short requests keep an app up under the concurrency metric", async () => {
    const app = await appWith({ scaledownPeriod: 8, ...concurrency(100) });
    const requests = [];
    for (const gapMs of [0, 4000, 4000, 4000, 4000]) {
      await sleep(gapMs);
      const sentAt = Date.now();
      expect((await app.request()).status).toBe(200);
      requests.push({ sentAt, answeredAt: Date.now() });
    }
    await reaches(app, 0);
    await waitFor(async () => (await counts(app)).at(-1) === 0);

    const writes = await scaleWrites(sb, mark, app);
    expect(Math.max(...writes.map(({ replicas }) => replicas))).toBe(1);
    // Judged by the times of the writes, so that it does not matter how long the gaps really were.
    for (const { time } of writes.filter(({ replicas }) => replicas === 0)) {
      const latest = requests.findLast(({ answeredAt }) => answeredAt < time);
      expect(time - latest!.sentAt).toBeGreaterThanOrEqual(8000);
    }
  });

  test.concurrent("one WebSocket that is open for longer than scaledownPeriod keeps the app up", async () => {
    const app = await appWith(SLEEPY);
    const socket = new WebSocket(sb.endpoints.gateway.replace("http", "ws"), { headers: { host: app.host } });
    await once(socket, "open");
    await staysAt(app, 1, 1.5 * TWO_PERIODS_MS);
    socket.send("still there");
    expect(String((await once(socket, "message"))[0])).toBe("still there");
    socket.close();
    await reaches(app, 0);
  });

  test.concurrent("one request that gets the placeholder wakes the app", async () => {
    const app = await appWith(
      { coldStart: { placeholder: { response: { body: "starting" } } } },
      {
        name: "placeholder",
        kind: "InterceptorRoute",
        annotations: { "shardgate.dev/scale-target": "placeholder" },
      },
    );
    expect(await app.request()).toMatchObject({ status: 503, text: "starting" });
    await reaches(app, 1);
  });

  test.concurrent(
    "a request that arrives while the last pod terminates is held, and wakes the app",
    async () => {
      const app = await appWith(SLEEPY, { env: { START_DELAY_MS: "2000" } });
      const end = keepOpen(app);
      const { pod } = (await app.request()).json;
      // An open WebSocket keeps the echo app from ending, so its pod stays Terminating.
      const direct = new WebSocket((await (await app.pods())[0]!.url(8080)).replace("http", "ws"));
      await once(direct, "open");
      await end();
      // The old pod may answer until the interceptor has seen its EndpointSlice change.
      const answer = await waitFor(async () => {
        if ((await app.pods()).some(({ name }) => name === pod)) return false;
        const next = await app.request();
        return next.status === 200 && next.json.pod === pod ? false : next;
      });
      expect(answer).toMatchObject({ status: 200, headers: { "x-keda-http-cold-start": "true" } });
      expect(direct.readyState).toBe(WebSocket.OPEN);
      direct.terminate();
    },
  );

  test.concurrent("initialCooldownPeriod keeps a new, idle app up", async () => {
    const app = await appWith({ ...SLEEPY, initialCooldownPeriod: 15 }, { replicas: 1 });
    await reaches(app, 0);
    await expectCounts(sb, mark, app, [0]);
    const [write] = await sb.audit.writesSince(mark, {
      namespace,
      name: app.name,
      resource: "deployments/scale",
    });
    expect(write!.time - Date.parse((await app.object()).metadata.creationTimestamp!)).toBeGreaterThanOrEqual(
      15_000,
    );
  });

  test.concurrent(
    "the traffic of an InterceptorRoute counts for the HTTPScaledObject that it hides",
    async () => {
      const app = await appWith(SLEEPY);
      await sb.app({ namespace, name: app.name, kind: "InterceptorRoute", workload: false });
      const end = keepOpen(app);
      await reaches(app, 1);
      await staysAt(app, 1);
      await end();
      await reaches(app, 0);
      await expectCounts(sb, mark, app, [1, 0]);
    },
  );
});
