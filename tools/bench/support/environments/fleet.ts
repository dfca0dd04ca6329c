/** Wakes many Environments whose window begins in the same second. */
import { setTimeout as sleep } from "node:timers/promises";
import * as kinds from "../../../../shared/api/resources.ts";
import { Informer } from "../../../../shared/kube/informer.ts";
import { FairLimiter } from "../../../../shared/runtime/fair-limiter.ts";
import type { AuditEntry } from "../../../../test/support/audit.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";
import { waitFor } from "../../../../test/support/wait.ts";
import type { Bench, Values } from "../bench.ts";
import { StandInPods } from "./stand-in-pods.ts";

const ENVIRONMENTS = 200;
const WORKLOADS = [
  { name: "db", service: "db", replicas: 3 },
  { name: "cache", service: "cache", replicas: 1 },
  { name: "api", service: "api", replicas: 2, after: ["db", "cache"] },
  { name: "web", service: "web", after: ["api"] },
  { name: "worker", replicas: 2, after: ["db"] },
];
const MINUTE_MS = 60_000;
/** Time enough to give every Environment its window, and for the API server to become quiet again. */
const LEAD_MS = 20_000;
const PATIENCE = { timeoutMs: 600_000 };

export async function measureFleet(bench: Bench, sandbox: Sandbox, via: string): Promise<void> {
  const stop = new AbortController();
  const context = sandbox.informerContext(stop.signal);
  const pods = await StandInPods.start(sandbox, context);
  const limiter = new FairLimiter();
  const namespaces = await Promise.all(
    Array.from({ length: ENVIRONMENTS }, (_, i) =>
      limiter.run(`${i}`, () => createEnvironment(sandbox, pods)),
    ),
  );
  const environments = new Informer<any>(context, [{ resource: kinds.ENVIRONMENTS }]);
  const allAre = (state: string): Promise<unknown> =>
    waitFor(
      () => namespaces.every((namespace) => environments.inNamespace(namespace)[0]?.status?.state === state),
      PATIENCE,
    );
  const schedule = (value: object | null): Promise<unknown> =>
    Promise.all(
      namespaces.map((namespace) =>
        limiter.run(namespace, () =>
          sandbox.patch(kinds.ENVIRONMENTS, namespace, "preview", { spec: { schedule: value } }),
        ),
      ),
    );

  /** A request that is answered before all that its app needs is ready would have failed in a real app. */
  const succeeds = async (namespace: string): Promise<boolean> => {
    const answer = await sandbox.request(`web.${namespace}`, { via, ...PATIENCE }).catch(() => undefined);
    return (
      answer?.status === 200 && ["db", "cache", "api", "web"].every((name) => pods.isReady(namespace, name))
    );
  };

  for (const [subject, withRequests] of [
    ["by the clock", false],
    ["with a request to each", true],
  ] as const) {
    await allAre("Asleep");
    const dueAt = Math.ceil((Date.now() + LEAD_MS) / MINUTE_MS) * MINUTE_MS;
    const [from, to] = [dueAt, dueAt + 60 * MINUTE_MS].map((time) =>
      new Date(time).toISOString().slice(11, 16),
    );
    await schedule({ timeZone: "UTC", awake: [{ from, to }] });
    const before = await flowControl(sandbox);
    const mark = await sandbox.audit.mark();
    await sleep(dueAt - Date.now());
    const requests = Promise.all(withRequests ? namespaces.map(succeeds) : []);
    await allAre("Awake");
    const seconds = (Date.now() - dueAt) / 1000;
    const failed = [...(await requests), ...(await Promise.all(namespaces.map(succeeds)))].filter(
      (ok) => !ok,
    ).length;
    await sleep(3000);
    const after = await flowControl(sandbox);
    const calls = (await sandbox.audit.since(mark, { shard: "environments" })).filter(
      ({ time, verb, resource }) => time >= dueAt && verb !== "watch" && resource !== "leases",
    );
    bench.record(subject, {
      [`Until all ${ENVIRONMENTS} are Awake (s)`]: seconds,
      "Failed requests (count)": failed,
      ...describeCalls(calls),
      "Requests that priority and fairness rejected, of any client (count)": after.rejected - before.rejected,
      "Their mean wait in its queues (ms)":
        (1000 * (after.waited - before.waited)) / (after.admitted - before.admitted),
    });
    await schedule(null);
  }
  await allAre("Asleep");
  stop.abort();
  await pods.settled();
}

async function createEnvironment(sandbox: Sandbox, pods: StandInPods): Promise<string> {
  const namespace = await sandbox.namespace("fleet");
  for (const { name, service } of WORKLOADS)
    await pods.createWorkload(namespace, name, service !== undefined);
  await sandbox.kube.create(kinds.HTTP_SCALED_OBJECTS, {
    metadata: { namespace, name: "web" },
    spec: { hosts: [`web.${namespace}`], scaleTargetRef: { name: "web", service: "web", port: 8080 } },
  });
  await sandbox.kube.create(kinds.ENVIRONMENTS, {
    metadata: { namespace, name: "preview" },
    spec: { routes: ["web"], idleAfter: "3s", workloads: WORKLOADS },
  });
  return namespace;
}

function describeCalls(calls: readonly AuditEntry[]): Values {
  const bySecond = Map.groupBy(calls, ({ time }) => Math.floor(time / 1000));
  return {
    "The shard's API calls for each Environment (count)": calls.length / ENVIRONMENTS,
    "Its calls in the busiest second (count)": Math.max(...bySecond.values().map(({ length }) => length)),
    "Its calls that got 429 (count)": calls.filter(({ code }) => code === 429).length,
  };
}

/** The totals of the API server's priority and fairness. */
async function flowControl(sandbox: Sandbox): Promise<Record<"rejected" | "waited" | "admitted", number>> {
  const lines = (await sandbox.kubectl("get", "--raw", "/metrics")).split("\n");
  const total = (name: string): number =>
    lines
      .filter((line) => line.startsWith(`apiserver_flowcontrol_${name}{`))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  return {
    rejected: total("rejected_requests_total"),
    waited: total("request_wait_duration_seconds_sum"),
    admitted: total("request_wait_duration_seconds_count"),
  };
}
