import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { httpDate } from "./fields.ts";
import { NO_FIELDS } from "./message.ts";
import { type LocalReply, textResponse } from "./responses.ts";

/** A sleep without an end can still be ended by a command or an edit. */
const ENDLESS_RETRY_SECONDS = 3600;

/** The errors that the interceptor sends in an app's place. The key is the `reason` in metrics and logs. */
const REFUSALS = {
  malformed: { status: 400, text: "The request is not valid HTTP." },
  no_route: { status: 404, text: "No route matches this request." },
  misdirected: { status: 421, text: "The app that this request was passed on for is not here." },
  misconfigured: { status: 500, text: "The route is misconfigured. The interceptor's log says how." },
  app_failed: { status: 502, text: "The app closed the connection or gave an invalid answer." },
  paused: { status: 503, text: "The app is paused and has no replicas." },
  asleep: { status: 503, text: "The app is kept asleep by a schedule or a command." },
  ignored: { status: 503, text: "The app is not running, and requests like this one do not wake it." },
  route_full: { status: 503, text: "Too many requests are waiting for this app." },
  namespace_full: { status: 503, text: "Too many requests are waiting for this app's namespace." },
  interceptor_full: { status: 503, text: "Too many requests are waiting." },
  too_many_open: { status: 503, text: "Too many requests are open for this app's namespace." },
  memory_full: {
    status: 503,
    text: "The requests for this app's namespace take too much of the proxy's memory.",
  },
  readiness_timeout: { status: 504, text: "The app did not become ready in time." },
  queue_timeout: { status: 504, text: "No pod of the app had room for the request in time." },
  connect_timeout: { status: 504, text: "The app accepted no connection in time." },
  response_header_timeout: { status: 504, text: "The app did not answer in time." },
  request_timeout: { status: 504, text: "The request took longer than its route allows." },
  loop: {
    status: 508,
    text: "The request has passed too many proxies. The route's Service may lead back to it.",
  },
} as const;

export type Refusal = keyof typeof REFUSALS;

/** A flood gets the same refusal many times a second, so the latest of each kind is kept while its Date is current. */
const latest = new Map<Refusal, { date: string; retryAfter: number; reply: LocalReply }>();

export function refusalResponse(
  refusal: Refusal,
  { holding: { retryAfter } }: InterceptorSettings,
): LocalReply {
  const [kept, date] = [latest.get(refusal), httpDate()];
  if (kept?.date === date && kept.retryAfter === retryAfter) return kept.reply;
  const { status, text } = REFUSALS[refusal];
  const reply = textResponse(
    status,
    text,
    status === 503 ? ["Retry-After", String(Math.ceil(retryAfter / 1000))] : NO_FIELDS,
  );
  latest.set(refusal, { date, retryAfter, reply });
  return reply;
}

/** The answer for an app that is kept asleep until a Unix time in milliseconds, which may be Infinity. */
export function asleepResponse(until: number, now: number): LocalReply {
  const { status, text } = REFUSALS.asleep;
  const end =
    until === Infinity
      ? "No waking time is set."
      : `It can wake again at ${new Date(Math.ceil(until / 1000) * 1000).toISOString().replace(".000", "")}.`;
  const fields = ["Retry-After", String(secondsToRetry(until, now)), "Cache-Control", "no-store"];
  return textResponse(status, `${text} ${end}`, fields);
}

/** The value of Retry-After for an app that is kept asleep. */
export function secondsToRetry(until: number, now: number): number {
  return until === Infinity ? ENDLESS_RETRY_SECONDS : Math.max(1, Math.ceil((until - now) / 1000));
}
