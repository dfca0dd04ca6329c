import type { Problem } from "../../../shared/api/meta.ts";

export interface Check {
  readonly check:
    "CRDs" | "Shards" | "Status" | "Pods" | "Leaders" | "RBAC" | "Redis" | "Eviction" | "Gateway" | "Objects";
  readonly shard?: string;
  /** `skipped`: the user may not see enough to tell. Only `failed` changes the exit code. */
  readonly result: "ok" | "warning" | "failed" | "skipped";
  readonly message: string;
  readonly remedy?: string;
}

export type Outcome = Omit<Check, "check" | "shard">;

export const ok = (message: string): Outcome => ({ result: "ok", message });
export const skipped = (message: string): Outcome => ({ result: "skipped", message });
export const warning = (message: string, remedy: string): Outcome => ({ result: "warning", message, remedy });
export const failed = (message: string, remedy: string): Outcome => ({ result: "failed", message, remedy });

/** A problem's message ends in its remedy. */
export function failedBy({ reason, message }: Problem): Outcome {
  const [, fault = message, remedy = "see the controller's log"] = /^(.*); (.*)$/s.exec(message) ?? [];
  return failed(`${reason}: ${fault}`, remedy);
}
