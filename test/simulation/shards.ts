/** The shards that a schedule picks from. Each says twice what it selects: in values, and in plain code for the checks. */
import { parseConfig } from "../../shared/config/load.ts";
import type { Config } from "../../shared/config/schema.ts";
import { GATEWAY } from "./cluster/gateway.ts";

export const PERIODS = {
  lease: 4000,
  failover: 8000,
  drain: 5000,
  grace: 6000,
  idle: 6000,
  start: 40_000,
  propagation: 1000,
};
export const NAMESPACES = ["red", "blue"];

export interface Blueprint {
  readonly config: Config;
  readonly selects: (object: any, namespace: any) => boolean;
}

const isShared = (namespace: any): boolean => namespace.metadata.labels.tenancy === "shared";
const isIsolated = (object: any): boolean => object.metadata.labels?.tier === "isolated";

function blueprint(shard: object, selector: object, selects: Blueprint["selects"]): Blueprint {
  const values = {
    shard,
    selector,
    gateway: { parentRefs: [GATEWAY] },
    handover: {
      failoverAfter: `${PERIODS.failover}ms`,
      drainPeriod: `${PERIODS.drain}ms`,
      gracePeriod: `${PERIODS.grace}ms`,
    },
    leaderElection: { leaseDuration: `${PERIODS.lease}ms` },
    scaling: { stableWindow: "4s", panicWindow: "2s", stopTimeout: "2s", startTimeout: `${PERIODS.start}ms` },
    // No resync may cover up for a lost event.
    controller: { concurrency: 3, resyncPeriod: "24h" },
  };
  return { config: parseConfig(JSON.stringify(values)), selects };
}

export const GENERAL = blueprint(
  { name: "general" },
  { namespaceSelector: "tenancy=shared", labels: "tier!=isolated" },
  (object, namespace) => isShared(namespace) && !isIsolated(object),
);

export const OTHERS: readonly Blueprint[] = [
  blueprint(
    { name: "canary", priority: 10 },
    { namespaceSelector: "tenancy=shared", annotations: "example.com/track=canary" },
    (object, namespace) =>
      isShared(namespace) && object.metadata.annotations?.["example.com/track"] === "canary",
  ),
  blueprint(
    { name: "red", priority: 5 },
    { namespaces: ["red"] },
    ({ metadata }) => metadata.namespace === "red",
  ),
  blueprint({ name: "pool-a", pool: "isolated" }, { labels: "tier=isolated" }, isIsolated),
  blueprint({ name: "pool-b", pool: "isolated" }, { labels: "tier=isolated" }, isIsolated),
  blueprint(
    { name: "private" },
    { namespaces: NAMESPACES, namespaceSelector: "tenancy!=shared" },
    (_, namespace) => !isShared(namespace),
  ),
  blueprint({ name: "rest", priority: -1 }, { all: true }, () => true),
];

/** The same shard, with front Services and the activity query `edge`. */
export function fronting({ config, selects }: Blueprint): Blueprint {
  const activity = {
    prometheusUrl: "http://prometheus",
    interval: "1s",
    maxAge: "5s",
    queries: { edge: { requests: "requests", age: "age" } },
  };
  const frontServices = { enabled: true, propagationDelay: `${PERIODS.propagation}ms` };
  const added = parseConfig(
    JSON.stringify({ selector: { all: true }, frontServices, scaling: { activity } }),
    "any",
  );
  const scaling = { ...config.scaling, activity: added.scaling.activity };
  return { config: { ...config, frontServices: added.frontServices, scaling }, selects };
}

export const POOL = OTHERS.filter(({ config }) => config.shard.pool);
