/** What the tests of scale-in share. */
import { expect } from "@jest/globals";
import type { App, AppOptions } from "./app.ts";
import { unique } from "./names.ts";
import type { Sandbox } from "./sandbox.ts";
import { reports } from "./scaling.ts";
import { waitFor } from "./wait.ts";

/** A shard with two interceptors and short windows, and a namespace that only it serves. */
export async function scaleInShard(sb: Sandbox, scaling: object) {
  const name = unique("in");
  const namespace = await sb.namespace("scale-in", {});
  const shard = await sb.installShard(name, {
    selector: { namespaces: [namespace] },
    interceptor: { replicas: 2 },
    scaling: { stableWindow: "2s", panicWindow: "1s", scaleInTimeout: "5m", ...scaling },
  });
  return { shard, namespace };
}

/** An app whose pods are killed `graceSeconds` after they are told to stop. Its load never needs more than its minimum. */
export function impatientApp(sb: Sandbox, options: AppOptions, graceSeconds = 5): Promise<App> {
  return sb.app({
    spec: { replicas: { min: 2 } },
    pod: { terminationGracePeriodSeconds: graceSeconds },
    ...options,
  });
}

export const setMinimum = (app: App, min: number) => app.patch({ spec: { replicas: { min } } });

/** Resolves with the status, or with the error's message. */
export function post(app: App, ms: number): Promise<number | string> {
  return app.request({ method: "POST", body: "order", path: `/?delay=${ms}`, timeoutMs: ms + 60_000 }).then(
    ({ status }) => status,
    (error: Error) => error.message,
  );
}

/** The pods that answer 40 short requests. */
export async function podsThatAnswer(app: App): Promise<string[]> {
  const answers = await Promise.all(Array.from({ length: 40 }, () => app.request()));
  return [...new Set(answers.map(({ json }) => json.pod as string))].sort();
}

/** Gives the app two pods, and starts long requests until each has one. Gives what `start` returned for them. */
export async function occupyTwoPods<T>(app: App, start: () => T): Promise<T[]> {
  await setMinimum(app, 2);
  await waitFor(async () => expect(await app.condition("ScalingIn")).toBeUndefined());
  await waitFor(async () => expect(await podsThatAnswer(app)).toHaveLength(2), { timeoutMs: 120_000 });
  const requests: T[] = [];
  const busy = new Set<string>();
  await waitFor(async () => {
    if (requests.length < 40) requests.push(start());
    for (let probe = 0; probe < 4; probe++) {
      const { json } = await app.request({ path: "/?load" });
      if (json.load.open > 1) busy.add(json.pod);
    }
    expect(busy.size).toBe(2);
  });
  return requests;
}

/** Waits until the app drains a pod, and gives its name. */
export async function victimOf(app: App): Promise<string> {
  return /: (\S+) \(order/.exec((await reports(app, "Draining", "ScalingIn"))!)![1]!;
}
