import type { CandidateShard } from "../../../services/cli/cluster/shards.ts";
import { parseSelector } from "../../../shared/api/shard.ts";

export function shard(name: string, changes: Partial<CandidateShard> = {}): CandidateShard {
  const healthy = { ready: true, alive: true, draining: false, allowedHosts: [] };
  const proxy = { namespace: name, service: "proxy" };
  return {
    name,
    selector: parseSelector({ all: true }),
    priority: 0,
    pool: "",
    createdAt: 0,
    proxy,
    ...healthy,
    ...changes,
  };
}

export function object(name: string, { owner = "a", reason = "Served", day = 1, spec = {} } = {}): any {
  return {
    kind: "HTTPScaledObject",
    metadata: {
      namespace: "store",
      name,
      labels: { "shardgate.dev/owner": owner },
      creationTimestamp: `2025-01-0${day}T00:00:00Z`,
    },
    spec: { hosts: ["shop.example.com"], scaleTargetRef: { service: name, port: 80 }, ...spec },
    status: {
      conditions: [{ type: "Ready", status: reason === "Served" ? "True" : "False", reason, message: "" }],
    },
  };
}

export const subject = (options = {}) => ({ object: object("shop", options), namespaceLabels: {} });
