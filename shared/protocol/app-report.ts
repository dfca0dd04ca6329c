import type { Problem } from "../api/meta.ts";
import type { ClientRequest } from "../model/client-request.ts";

/**
 * The scaler's probe port answers this path, followed by the key of a route object or an Environment. The leader answers
 * with a report, or with 404 if it does not scale the App. Any other replica answers with 503.
 */
export const APP_REPORT_PATH = "/apps/";
export const SCALER_PROBE_PORT = 9091;

/** What changes too often to be kept in an object's status. For a member of an Environment, it is the Environment's. */
export interface AppReport {
  /** Requests in progress that count as use. */
  readonly open: number;
  /** The latest request that counted, if one is known. `at` is an RFC 3339 time. */
  readonly lastRequest?: { readonly at: string; readonly client?: ClientRequest | undefined } | undefined;
  /** When the App goes to sleep if no request comes. Absent while it sleeps, and if time alone will not put it to sleep. */
  readonly sleepsAt?: string | undefined;
  /** Why it is not asleep. The reason is that of the metric `shardgate_scaler_kept_awake`. */
  readonly keptAwakeBy?: Problem | undefined;
}
