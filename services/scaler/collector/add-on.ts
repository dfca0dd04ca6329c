/**
 * Counts the traffic that still passes through the KEDA HTTP add-on's interceptors, during a migration. They push
 * nothing, so they are polled, as the add-on's own scaler does.
 */
import * as z from "zod";
import type { Key } from "../../../shared/api/meta.ts";
import { LOAD_VERSION, type LoadMessage, LoadStreamError } from "../../../shared/protocol/load-stream.ts";
import { monotonic, pause } from "../../../shared/runtime/clock.ts";
import type { InterceptorPod } from "../../../shared/protocol/interceptor-pods.ts";
import { getChunks } from "./stream.ts";

const POLL_MS = 250;

/** The add-on's counts, by `namespace/name`. `RequestCount` only grows until its interceptor restarts. */
const countsSchema = z.record(z.string(), z.object({ Concurrency: z.int(), RequestCount: z.int().min(0) }));
type Counts = z.infer<typeof countsSchema>;

/** Gives the key of the served route object with this namespace and name, if there is one. */
export type FindRoute = (namespace: string, name: string) => Key | undefined;

export async function* pollAddOn(
  pod: InterceptorPod,
  find: FindRoute,
  signal: AbortSignal,
): AsyncGenerator<LoadMessage> {
  let last: { counts: Counts; at: number } | undefined;
  while (!signal.aborted) {
    const counts = parseCounts((await Array.fromAsync(getChunks(pod, "/queue", signal))).join(""));
    const at = monotonic();
    if (!last) yield { type: "hello", version: LOAD_VERSION };
    yield* samplesBetween(last?.counts ?? counts, counts, at - (last?.at ?? at), find);
    yield { type: "tick" };
    last = { counts, at };
    await pause(POLL_MS, signal);
  }
}

export function parseCounts(body: string): Counts {
  try {
    return countsSchema.parse(JSON.parse(body));
  } catch (cause) {
    throw new LoadStreamError(
      "these are not the counts of the KEDA HTTP add-on 0.14 or later; upgrade it, or correct scaling.addOnInterceptors",
      { cause },
    );
  }
}

export function* samplesBetween(
  before: Counts,
  now: Counts,
  spanMs: number,
  find: FindRoute,
): Generator<LoadMessage> {
  for (const id of new Set([...Object.keys(now), ...Object.keys(before)])) {
    const { Concurrency = 0, RequestCount: total = 0 } = now[id] ?? {};
    const { Concurrency: wasOpen = 0, RequestCount: wasTotal = 0 } = before[id] ?? {};
    const open = Math.max(Concurrency, 0);
    const arrivals = total < wasTotal ? total : total - wasTotal;
    const [namespace = "", name = ""] = id.split("/");
    const key = open + wasOpen + arrivals > 0 ? find(namespace, name) : undefined;
    if (key) yield { type: "sample", key, spanMs, arrivals, busyMs: open * spanMs, open, held: 0, idleMs: 0 };
  }
}
