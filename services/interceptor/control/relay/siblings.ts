/** Departures live only in memory, so a new interceptor copies them from the other interceptors of its shard. */
import * as z from "zod";
import { makeMatch } from "../../../../shared/api/match.ts";
import { type Logger, messageOf } from "../../../../shared/runtime/log.ts";
import { getFromAdmin } from "../../../../shared/protocol/admin-client.ts";
import type { InterceptorPod } from "../../../../shared/protocol/interceptor-pods.ts";
import type { DepartedMatch } from "./departures.ts";

export const DEPARTURES_PATH = "/departures";
const MAX_ASKED = 4;
/** The longest that copying the departures delays an interceptor's start. */
const COPY_TIMEOUT_MS = 5000;

const departedMatches = z.array(
  z.object({
    match: z
      .object({
        host: z.string(),
        path: z.string(),
        headers: z.array(z.object({ name: z.string(), value: z.string().optional() })),
      })
      .transform(({ host, path, headers }) => makeMatch(host, path, headers)),
    key: z.string(),
    createdAt: z.number(),
    owner: z.string().optional(),
    ageMs: z.number().nonnegative(),
  }),
);

/** Asks a few pods, and leaves out those that fail. A pod that is neither ready nor terminating is starting too. */
export async function askSiblings(
  pods: readonly InterceptorPod[],
  log: Logger,
  stopping: AbortSignal,
): Promise<DepartedMatch[]> {
  const signal = AbortSignal.any([stopping, AbortSignal.timeout(COPY_TIMEOUT_MS)]);
  const asked = [...pods.filter(({ ready }) => ready), ...pods.filter(({ terminating }) => terminating)];
  const answers = asked.slice(0, MAX_ASKED).map((pod) =>
    ask(pod, signal).catch((error: unknown) => {
      log.info({ pod: pod.address, detail: messageOf(error) }, "could not copy an interceptor's departures");
      return [];
    }),
  );
  return (await Promise.all(answers)).flat();
}

async function ask(pod: InterceptorPod, signal: AbortSignal): Promise<DepartedMatch[]> {
  const { status, body } = await getFromAdmin(pod, { path: DEPARTURES_PATH, agent: false, signal });
  // An older release keeps no departures, and answers 404.
  return status === 200 ? departedMatches.parse(body) : [];
}
