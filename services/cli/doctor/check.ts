export interface Check {
  readonly check:
    | "CRDs"
    | "Shards"
    | "Status"
    | "Pods"
    | "Leaders"
    | "RBAC"
    | "Redis"
    | "Eviction"
    | "Gateway"
    | "Objects"
    | "Environments"
    | "Ingress"
    | "Fronts"
    | "Scale-in";
  readonly shard?: string;
  /** `skipped` means that the user may not read enough to tell. Only `failed` changes the exit code. */
  readonly result: "ok" | "warning" | "failed" | "skipped";
  readonly message: string;
  readonly remedy?: string;
}

export type Outcome = Omit<Check, "check" | "shard">;

export const ok = (message: string): Outcome => ({ result: "ok", message });
export const skipped = (message: string): Outcome => ({ result: "skipped", message });
export const warning = (message: string, remedy: string): Outcome => ({ result: "warning", message, remedy });
export const failed = (message: string, remedy: string): Outcome => ({ result: "failed", message, remedy });
