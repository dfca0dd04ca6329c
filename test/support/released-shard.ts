/** A Shard's spec, as the chart of every release writes it and every release must read it. */
export const SELECTOR = {
  namespaces: ["store"],
  namespaceSelector: "tenancy=shared",
  labels: { matchLabels: { tier: "web" } },
  annotations: { matchExpressions: [{ key: "track", operator: "NotIn", values: ["a", "b"] }] },
};

export const SHARD_SPEC = {
  selector: SELECTOR,
  priority: 7,
  pool: "east",
  drain: true,
  proxy: { namespace: "home", service: "shardgate-blue-proxy" },
};
