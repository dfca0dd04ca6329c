import { setImmediate } from "node:timers/promises";
import { expect, jest, test } from "@jest/globals";
import { observeEnvironment, stepsWithSaved } from "../../../services/scaler/policy/environment/observe.ts";
import { ScaleCache } from "../../../services/scaler/policy/scale-cache.ts";
import { EnvironmentScaler } from "../../../services/scaler/targets/environment-scaler.ts";
import { environmentsOf } from "../../../shared/model/environment.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import { CONFIG, observed, served } from "../scaler/fixtures.ts";
import { environment } from "./fixtures.ts";

/** A leader that is putting one workload to sleep, whose saved count is 4. Each status write waits for the test. */
function goingToSleep(count: { now: number }) {
  const web = served("web", { workload: "web", service: "web" });
  const built = environmentsOf([environment({ workloads: [{ name: "cache" }] })], [web.resource])[0]!;
  const savedReplicas = [{ apiVersion: "apps/v1", kind: "Deployment", name: "cache", replicas: 4 }];
  const resource = { metadata: { resourceVersion: "1" }, status: { state: "Sleeping", savedReplicas } };
  const tracked: any = { environment: built, resource, caches: new Map() };
  const cache = new ScaleCache();
  const read = () => cache.beginRead(monotonic())({ replicas: count.now, resourceVersion: "1" });
  const observe = () => {
    const { status } = tracked.resource;
    const empty = { slices: [], serviceExists: true, directRoutes: [], scaledObjects: [] };
    const steps: any = stepsWithSaved(built, status).map((step) => ({ step, cache, ...empty }));
    const members = [{ key: web.route.key, owner: "ours", app: observed({ routes: [web] }) }];
    return {
      ...observeEnvironment({ shard: "ours", environment: built, status, steps, members, synced: true }),
      environment: built,
      status,
      role: "lead",
      activity: { lastActiveAt: -Infinity, held: 0 },
      completeSince: -Infinity,
      keepAwakeUntil: -Infinity,
      now: monotonic(),
      wallNow: Date.now(),
    };
  };
  const saves: { replicas: number; finish: (succeeds: boolean) => void }[] = [];
  const stopped: number[] = [];
  const parts: any = {
    config: { scaling: CONFIG, controller: { resyncPeriod: Infinity } },
    election: { isLeader: true },
    limiter: new FairLimiter(),
    environments: { observe, cacheOf: () => cache, accept: (_: any, next: any) => (tracked.resource = next) },
    client: {
      read: async () => (read(), true),
      write: async () => (stopped.push(count.now), (count.now = 0), read(), true),
      writeEnvironmentStatus: ({ metadata }: any, status: any) =>
        new Promise((resolve) => {
          const written = { metadata: { resourceVersion: `${metadata.resourceVersion}1` }, status };
          const finish = (succeeds: boolean) => resolve(succeeds ? written : undefined);
          saves.push({ replicas: status.savedReplicas[0].replicas, finish });
        }),
    },
  };
  const scaler = new EnvironmentScaler(parts, tracked);
  const passSeconds = async (seconds: number) => {
    read();
    scaler.reconcileSoon();
    for (let i = 0; i < 10 * seconds; i++) await setImmediate(jest.advanceTimersByTime(100));
  };
  return { saves, stopped, passSeconds };
}

test.each([
  ["lands", true],
  ["seems to fail", false],
])(
  "a workload is not stopped while a write of an outdated count is under way, which %s",
  async (_, lands) => {
    const count = { now: 3 };
    const { saves, stopped, passSeconds } = goingToSleep(count);
    await passSeconds(1);
    count.now = 4;
    await passSeconds(1);
    saves[0]!.finish(lands);
    await passSeconds(2);
    expect({ saved: saves.map(({ replicas }) => replicas), stopped }).toEqual({ saved: [3, 4], stopped: [] });
    saves[1]!.finish(true);
    await passSeconds(1);
    expect(stopped).toEqual([4]);
  },
);
