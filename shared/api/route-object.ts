/** The one model that HTTPScaledObject and InterceptorRoute both parse to. All durations are milliseconds. */
import type { Front } from "./front.ts";
import type { Match } from "./match.ts";
import type { Key } from "./meta.ts";
import type { Scaling } from "./scaling.ts";
import type { OwnUseRules } from "./use-rules.ts";
import type { WaitingPage } from "./waiting-page.ts";

export type RouteKind = "HTTPScaledObject" | "InterceptorRoute";

export interface RouteObject {
  readonly key: Key;
  readonly kind: RouteKind;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly generation: number;
  readonly createdAt: number;
  /** Every combination of a rule's hosts and paths, once. */
  readonly matches: readonly Match[];
  readonly target: ServiceTarget;
  readonly timeouts: Timeouts;
  readonly coldStart: ColdStart;
  readonly staticRoutes: readonly StaticRoute[];
  readonly scaling: Scaling;
  readonly front: Front;
  readonly use: OwnUseRules;
  readonly waitingPage: WaitingPage | undefined;
}

export interface ServiceTarget {
  readonly service: string;
  /** A port of the Service, by number or by name. */
  readonly port: number | string;
}

/** Undefined takes the shard's setting; 0 turns the timeout off. */
export interface Timeouts {
  readonly request?: number | undefined;
  readonly readiness?: number | undefined;
  readonly responseHeader?: number | undefined;
}

export interface ColdStart {
  readonly fallback?: ServiceTarget | undefined;
  readonly placeholder?: StaticResponse | undefined;
  /** Held requests per interceptor replica. Undefined takes the shard's setting. */
  readonly maxPendingRequests?: number | undefined;
  readonly overflow: "Reject" | "Placeholder";
}

export interface StaticRoute {
  readonly matches: readonly Match[];
  readonly mode: "WhenUnavailable" | "Always";
  readonly response: StaticResponse;
}

export interface StaticResponse {
  readonly statusCode: number;
  /** Checked to be valid field names and values. */
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string | undefined;
  readonly bodyFromConfigMap?: { readonly name: string; readonly key?: string | undefined } | undefined;
}
