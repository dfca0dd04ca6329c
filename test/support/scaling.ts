/** Waits and checks for the tests of scaling. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import type { StringMap } from "../../shared/api/meta.ts";
import { SCALED_OBJECTS } from "../../shared/api/resources.ts";
import type { App } from "./app.ts";
import type { Mark } from "./audit.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

/** The idle period of the apps that should fall asleep quickly. */
const PERIOD_SECONDS = 3;
/** Long enough for an idle app with that period to have been put to sleep twice over. */
export const TWO_PERIODS_MS = 2 * PERIOD_SECONDS * 1000;
export const SLEEPY = { scaledownPeriod: PERIOD_SECONDS };

/** Null removes an annotation. */
export const annotate = (app: App, annotations: Record<string, string | null>) =>
  app.patch({ metadata: { annotations } });

export async function reaches(app: App, replicas: number, timeoutMs?: number): Promise<void> {
  await waitFor(async () => expect(await app.replicas()).toBe(replicas), { timeoutMs });
}

/** Pods answer for a moment after `spec.replicas` is 0. Only after this does a request have to wait for a wake-up. */
export async function fallsAsleep(app: App, timeoutMs?: number): Promise<void> {
  await reaches(app, 0, timeoutMs);
  await waitFor(async () => expect(await app.pods()).toHaveLength(0));
}

/** Checks that the count does not change for `forMs`. A busy machine can make this check weaker, but cannot fail it. */
export async function staysAt(app: App, replicas: number, forMs = TWO_PERIODS_MS): Promise<void> {
  for (const end = performance.now() + forMs; performance.now() < end; await sleep(250)) {
    expect(await app.replicas()).toBe(replicas);
  }
}

/** Waits until the `Scaling` condition has this reason, or is absent. Gives its message. */
export function reports(app: App, reason: string | undefined, type = "Scaling"): Promise<string | undefined> {
  return waitFor(async () => {
    const condition = await app.condition(type);
    expect(condition?.reason).toBe(reason);
    return condition?.message;
  });
}

type Workload = Pick<App, "namespace" | "name">;

/** What shards' scalers have written to a workload's count since the audit log's mark, in order. */
export async function scaleWrites(
  sandbox: Sandbox,
  mark: Mark,
  { namespace, name }: Workload,
): Promise<{ time: number; replicas: number }[]> {
  const writes = await sandbox.audit.writesSince(mark, { component: "scaler", namespace, name, code: 200 });
  return writes
    .filter(({ resource }) => resource.endsWith("/scale"))
    .map(({ time, body }) => ({
      time,
      replicas: Array.isArray(body) ? body.at(-1).value : body.spec.replicas,
    }));
}

export async function countsWritten(sandbox: Sandbox, mark: Mark, workload: Workload): Promise<number[]> {
  return (await scaleWrites(sandbox, mark, workload)).map(({ replicas }) => replicas);
}

/** Waits for just these counts, since a write shows in the cluster a moment before it does in the audit log. */
export async function expectCounts(sandbox: Sandbox, mark: Mark, app: App, counts: number[]): Promise<void> {
  await waitFor(async () => expect(await countsWritten(sandbox, mark, app)).toEqual(counts));
}

export function scaledObjectOf(sandbox: Sandbox, { namespace, name }: App): Promise<any> {
  return sandbox.kube.get<any>(SCALED_OBJECTS, namespace, name);
}

/** A ScaledObject of the user's own for the app's Deployment. */
export function ownScaledObject({ namespace, name }: App, metadata: StringMap, spec: object = {}) {
  return {
    apiVersion: SCALED_OBJECTS.apiVersion,
    kind: SCALED_OBJECTS.kind,
    metadata: { namespace, name: `${name}-own` },
    spec: { scaleTargetRef: { name }, triggers: [{ type: "external-push", metadata }], ...spec },
  };
}

/** Keeps a request open until the returned function is called, which waits until the client has left. */
export function keepOpen(app: App, via?: string): () => Promise<void> {
  const giveUp = new AbortController();
  const request = app.request({ path: "/?delay=600000", timeoutMs: 600_000, signal: giveUp.signal, via });
  const ended = request.then(
    ({ status, text }) => `answered ${status} ${text}`,
    (error: Error) => (giveUp.signal.aborted ? "open to the end" : error.message),
  );
  return async () => {
    giveUp.abort();
    expect(await ended).toBe("open to the end");
  };
}
