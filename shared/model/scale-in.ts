/**
 * The `ScalingIn` condition. It says why the scaler has not lowered an App's count yet, and carries its order to the
 * interceptors. The order is in the message, because the add-on's CRDs keep no other field of a status. Scalers and
 * interceptors of different releases meet in every upgrade, so the patterns below must not change.
 */
import type { RouteResource } from "../api/route-resource.ts";
import { type DesiredCondition, findCondition } from "../kube/conditions.ts";

export const SCALING_IN = "ScalingIn";

/** A pod's name has at most 253 characters, and a condition's message 32,768. */
export const MAX_VICTIMS = 100;
/** The scaler renews a drain this often. */
export const RENEW_MS = 10_000;
/** An interceptor obeys an order for this long after its last renewal, so that none outlasts the scaler. */
export const ORDER_LIFETIME_MS = { Draining: 3 * RENEW_MS, Holding: 5000 } as const;

export type ScaleInOrder = { readonly id: number } & (
  | /** Send no new request to these pods. */ { readonly type: "Draining"; readonly pods: readonly string[] }
    /** Hold all new requests until no more than this many pods are left. */
  | { readonly type: "Holding"; readonly podsLeft: number }
);

/** Why a scale-in is not over. The type is the condition's reason. */
export type ScaleInWait =
  | { readonly type: "LongRequests"; readonly timeoutMs: number }
  | (ScaleInOrder & { readonly renewal: number });

const DRAINING = /: ([^:]+) \(order (\d+)\.\d+\)$/;
const HOLDING = / (\d+) or fewer pods are left \(order (\d+)\.\d+\)$/;

export function scalingInCondition(wait: ScaleInWait): DesiredCondition {
  return { status: "True", reason: wait.type, message: describeWait(wait), isVerbatim: true };
}

function describeWait(wait: ScaleInWait): string {
  if (wait.type === "LongRequests")
    return `fewer replicas would do, but any pod may have a long request; the scaler waits for up to ${wait.timeoutMs / 1000} s`;
  const order = `(order ${wait.id}.${wait.renewal})`;
  return wait.type === "Draining"
    ? `these pods get no new requests, and are removed once they have none: ${wait.pods.join(", ")} ${order}`
    : `new requests wait for a moment, until ${wait.podsLeft} or fewer pods are left ${order}`;
}

/** Undefined if the object has no order, or one that this release does not know. */
export function scaleInOrderOf({ status }: Pick<RouteResource, "status">): ScaleInOrder | undefined {
  const { reason, message = "" } = findCondition(status?.conditions, SCALING_IN) ?? {};
  const [, subject, digits] = (reason === "Draining" ? DRAINING : HOLDING).exec(message) ?? [];
  const id = Number(digits);
  if (subject === undefined || !Number.isSafeInteger(id)) return undefined;
  if (reason === "Draining") return { type: reason, id, pods: subject.split(", ") };
  return reason === "Holding" ? { type: reason, id, podsLeft: Number(subject) } : undefined;
}
