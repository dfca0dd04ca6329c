/** What the end-to-end tests import. */
export type { App, AppOptions } from "./app.ts";
export type { AuditEntry, AuditFilter } from "./audit.ts";
export { unique } from "./names.ts";
export type { Pod } from "./pod.ts";
export type { Sandbox } from "./sandbox.ts";
export type { ShardRelease, Values } from "./shard.ts";
export type { Answer, Load, LoadResult, RequestOptions } from "./traffic.ts";
export { usePrivateSandbox, useSandbox } from "./use.ts";
export { waitFor } from "./wait.ts";
