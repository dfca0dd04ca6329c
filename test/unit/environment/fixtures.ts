export const WORKLOADS = [
  { name: "db", kind: "StatefulSet", service: "db" },
  { name: "api", service: "api", after: ["db"] },
  { name: "web", service: "web", after: ["api"] },
  { name: "worker", after: ["db"] },
];

export function environment(spec = {}, metadata = {}): any {
  return {
    kind: "Environment",
    metadata: { namespace: "store", name: "preview", uid: "preview", generation: 1, ...metadata },
    spec: { routes: ["web"], idleAfter: "60s", workloads: WORKLOADS, ...spec },
  };
}
