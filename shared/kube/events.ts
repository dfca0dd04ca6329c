import { randomBytes } from "node:crypto";
import { keyOf, type KubeObject, type Problem } from "../api/meta.ts";
import { EVENTS } from "../api/resources.ts";
import type { Logger } from "../runtime/log.ts";
import type { KubeApi } from "./client.ts";
import { shorten, timestamp } from "./conditions.ts";

export type EventType = "Normal" | "Warning";

/** Logs something that happened to an object and shows it in `kubectl describe`. It never fails. */
export type RecordEvent = (object: KubeObject, type: EventType, what: Problem) => Promise<void>;

/** `source` names the reporter, such as `shardgate-general-controller`. Events are not deduplicated, so record one only when something changes. */
export function eventRecorder(kube: Pick<KubeApi, "create">, source: string, log: Logger): RecordEvent {
  return async (object, type, { reason, message }) => {
    const { name, namespace, uid } = object.metadata;
    const key = keyOf(object);
    const now = timestamp(new Date());
    log[type === "Warning" ? "warn" : "info"]({ key, reason }, message);
    const prefix = name.slice(0, 200).replace(/[-.]+$/, "");
    const event = {
      metadata: { name: `${prefix}.${randomBytes(8).toString("hex")}`, namespace },
      involvedObject: { apiVersion: object.apiVersion, kind: object.kind, name, namespace, uid },
      type,
      reason,
      message: shorten(message),
      source: { component: source },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    };
    await kube
      .create(EVENTS, event)
      .catch((err: unknown) => log.warn({ err, key }, "could not record an Event"));
  };
}
