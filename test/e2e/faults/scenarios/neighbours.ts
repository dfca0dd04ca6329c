/** Scenarios in which one tenant misbehaves, and another tenant of the same shard must not notice. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { SKIP_ROUTE_ANNOTATION } from "../../../../shared/api/names.ts";
import { HTTP_ROUTES, INTERCEPTOR_ROUTES } from "../../../../shared/api/resources.ts";
import { Informer } from "../../../../shared/kube/informer.ts";
import { waitFor } from "../../../support/index.ts";
import { routeTo } from "../support/churn.ts";
import { PATIENT, type Scenario, type Stage } from "../support/stage.ts";

const FLOOD = 5000;
const PROMISE_MS = 2000;

/** Edits an object again and again while `going` holds. Gives the times from each edit's answer until a watch shows it in the HTTPRoute. */
async function probe(
  { sandbox, red }: Stage,
  name: string,
  going: (done: number) => Promise<boolean> | boolean,
): Promise<number[]> {
  await sandbox.kube.create(INTERCEPTOR_ROUTES, routeTo(red, name));
  const stop = new AbortController();
  const context = sandbox.informerContext(stop.signal);
  const seenAt = new Map<string, number>();
  new Informer<any>(context, [{ resource: HTTP_ROUTES, namespace: red }]).onChange((route) => {
    const host = route?.spec.hostnames?.[0];
    if (!seenAt.has(host)) seenAt.set(host, performance.now());
  });
  const delays: number[] = [];
  try {
    while (await going(delays.length)) {
      const hosts = [`${name}-${delays.length}.${red}.example.com`];
      await sandbox.patch(INTERCEPTOR_ROUTES, red, name, { spec: { rules: [{ hosts }] } });
      const began = performance.now();
      const shown = await waitFor(() => seenAt.get(hosts[0]!) ?? false, PATIENT);
      delays.push(Math.round(shown - began));
      await sleep(500);
    }
  } finally {
    stop.abort();
  }
  await sandbox.kube.delete(INTERCEPTOR_ROUTES, { metadata: { namespace: red, name } });
  delays.sort((a, b) => a - b);
  process.stdout.write(
    `${name}: ${delays.length} edits, median ${delays[delays.length >> 1]} ms, slowest ${delays.at(-1)} ms\n`,
  );
  return delays;
}

const failsForEver: Scenario = {
  name: "one object fails for ever: it is retried ever more slowly, and another's change is handled within 2 s",
  async run(stage) {
    const { sandbox } = stage;
    const namespace = await sandbox.namespace("failing");
    await sandbox.kube.create(HTTP_ROUTES, { metadata: { namespace, name: "taken" }, spec: {} });
    const mark = await sandbox.audit.mark();
    await sandbox.kube.create(INTERCEPTOR_ROUTES, routeTo(namespace, "taken"));
    const delays = await probe(stage, "beside-a-failure", (done) => done < 30);
    expect(delays.at(-1)).toBeLessThan(PROMISE_MS);

    const { status } = await sandbox.kube.get<any>(INTERCEPTOR_ROUTES, namespace, "taken");
    expect(status.conditions[0].reason).toBe("NameTaken");
    const attempts = await sandbox.audit.since(mark, { namespace, verb: "get", resource: "httproutes" });
    expect(attempts.length).toBeGreaterThan(3);
    expect(attempts.length).toBeLessThan(30);
  },
};

const flood: Scenario = {
  name: `one namespace creates ${FLOOD} objects: another's change is handled within 2 s`,
  async run(stage) {
    const { sandbox, alpha } = stage;
    const namespace = await sandbox.namespace("flood");
    const before = (await alpha.object()).status?.owned ?? 0;
    // A gateway that reloads 5,000 routes would take the machine for itself.
    const annotations = { [SKIP_ROUTE_ANNOTATION]: "true" };
    let next = 0;
    const creating = Array.from({ length: 16 }, async () => {
      while (next < FLOOD) {
        const { metadata, spec } = routeTo(namespace, `flood-${next++}`);
        await sandbox.kube.create(INTERCEPTOR_ROUTES, { metadata: { ...metadata, annotations }, spec });
      }
    });
    const backlog = async () => ((await alpha.object()).status?.owned ?? 0) < before + FLOOD - 10;
    const [delays] = await Promise.all([probe(stage, "beside-a-flood", backlog), ...creating]);
    expect(delays.at(-1)).toBeLessThan(PROMISE_MS);
  },
};

export const NEIGHBOUR_FAULTS: Scenario[] = [failsForEver, flood];
