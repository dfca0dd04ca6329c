/** The three writes by which a route object changes hands: claim, end of drain, and release. */
import { namespaceOf } from "../../../shared/api/meta.ts";
import { OWNER_LABEL, ownerOf, servesLabel, SPLIT_READY_ANNOTATION } from "../../../shared/api/names.ts";
import type { Outcome } from "../queue/runner.ts";
import { ChildError } from "../children/apply.ts";
import { UNCLAIMED } from "../ownership/next-step.ts";
import { ensureRecord } from "./namespace.ts";
import type { Parent } from "./parent.ts";
import type { Pass } from "./pass.ts";
import { withdraw } from "./publish.ts";
import { removeScaledObject } from "./scaled-object.ts";

const SILENT_RECHECK_MS = 1000;

export async function claim(pass: Pass, parent: Parent): Promise<void> {
  const { name } = pass.self;
  const previous = ownerOf(parent.resource);
  await ensureRecord(pass, namespaceOf(parent.resource)).catch((error: unknown) => {
    // An object that nobody serves loses nothing by it, and only its owner can say what is wrong.
    if (previous !== undefined || !(error instanceof ChildError)) throw error;
  });
  await parent.setMetadata({ labels: { [OWNER_LABEL]: name, [servesLabel(name)]: "true" } });
  if (previous === undefined) return;

  pass.countHandover("claimed");
  const message = `shard ${name} took this object over from shard ${previous}`;
  await pass.recordEvent(parent.resource, "Normal", { reason: "Handover", message });
}

/** Stops serving an object that has moved, once none of its requests has been open here for the drain period. */
export async function drain(pass: Pass, parent: Parent): Promise<Outcome> {
  const { drainPeriod } = pass.cluster.config.handover;
  const waits = (await pass.askInterceptors(parent.key)).map(({ ready, report }) => {
    if (report === "silent") return ready ? SILENT_RECHECK_MS : 0;
    if (report === "unknown") return 0;
    return report.open > 0 ? drainPeriod : drainPeriod - report.idleMs;
  });
  const requeueAfterMs = Math.max(0, ...waits);
  if (requeueAfterMs > 0) return { requeueAfterMs };

  const { name } = pass.self;
  await parent.setMetadata({ labels: { [servesLabel(name)]: null } });
  pass.countHandover("drained");
  const message = `shard ${name} no longer serves this object`;
  await pass.recordEvent(parent.resource, "Normal", { reason: "Drained", message });
  return {};
}

/** Lets go of an object that no shard selects. The labels go last, since they are what brings an interrupted pass back. */
export async function release(pass: Pass, parent: Parent): Promise<Outcome> {
  const { name } = pass.self;
  const message =
    "no shard selects this object, so it is not served; label it for a shard, or extend a shard's selector";
  await parent.setStatus({
    Ready: { status: "False", reason: UNCLAIMED, message },
    Assigned: undefined,
    Scaling: undefined,
  });
  await withdraw(pass, parent);
  await removeScaledObject(pass, parent);
  await parent.setMetadata({
    labels: { [OWNER_LABEL]: null, [servesLabel(name)]: null },
    annotations: { [SPLIT_READY_ANNOTATION]: null },
  });
  pass.countHandover("released");
  return {};
}
