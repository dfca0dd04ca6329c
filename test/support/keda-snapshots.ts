import type { TriggerSnapshot } from "../../services/scaler/keda/answers.ts";
import { parseRoute } from "../../shared/api/parse-route.ts";

export const metadata = { namespace: "store", name: "shop" };
export const scaled = (targetPendingRequests: number) =>
  parseRoute({
    kind: "HTTPScaledObject",
    metadata,
    spec: { scaleTargetRef: { name: "shop", service: "shop", port: 80 }, targetPendingRequests },
  }).route!;

export const NOW = 1_000_000;
export const snapshot = (fields: Partial<TriggerSnapshot> = {}): TriggerSnapshot => ({
  now: NOW,
  route: scaled(10),
  open: 0,
  held: 0,
  lastActiveAt: -Infinity,
  completeSince: 0,
  pods: "ready",
  stayAwake: undefined,
  readySince: 0,
  lastReadyAt: 0,
  watchedSince: 0,
  startTimeoutMs: 600_000,
  replicas: 4,
  scaledObject: {
    metadata,
    spec: { pollingInterval: 15, cooldownPeriod: 120 },
    status: { lastActiveTime: "set" },
  },
  ...fields,
});
