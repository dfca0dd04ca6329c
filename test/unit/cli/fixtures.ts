import type { CandidateShard } from "../../../services/cli/cluster/shards.ts";
import { parseSelector } from "../../../shared/api/shard.ts";

export function shard(name: string, changes: Partial<CandidateShard> = {}): CandidateShard {
  const healthy = { ready: true, alive: true, draining: false, knowsEnvironments: true, allowedHosts: [] };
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

const AWAKE = { type: "Awake", status: "True", reason: "Awake", message: "" };
const READY = { type: "Ready", status: "True", reason: "Served", message: "" };

/** A route object of shard `a` whose workload and Service have its name. */
export function route(
  name: string,
  { kind = "HTTPScaledObject", labels = {}, annotations = {}, target = {}, spec = {}, state = "Awake" } = {},
): any {
  const reached = { service: name, port: 80, ...target };
  const hosts = [`${name}.example.com`];
  return {
    kind,
    metadata: {
      namespace: "store",
      name,
      uid: name,
      labels: { "shardgate.dev/owner": "a", ...labels },
      annotations,
    },
    spec:
      kind === "HTTPScaledObject"
        ? { hosts, scaleTargetRef: { name, ...reached }, ...spec }
        : {
            rules: [{ hosts }],
            target: reached,
            scalingMetric: { concurrency: { targetValue: 1 } },
            ...spec,
          },
    status: { conditions: state ? [READY, { ...AWAKE, reason: state }] : [READY] },
  };
}

/** An Environment of shard `a`, in which `web` needs `db`. */
export function environment(
  name: string,
  { labels = {}, annotations = {}, spec = {}, state = "Awake" } = {},
): any {
  const workloads = [
    { name: "db", kind: "StatefulSet", service: "db" },
    { name: "web", service: "web", after: ["db"] },
  ];
  return {
    kind: "Environment",
    metadata: { namespace: "store", name, labels: { "shardgate.dev/owner": "a", ...labels }, annotations },
    spec: { routes: ["web"], workloads, ...spec },
    status: { state, conditions: [READY, { ...AWAKE, reason: state }] },
  };
}
