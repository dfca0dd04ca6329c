import { namespaceOf, type Problem } from "../../../shared/api/meta.ts";
import { APPLIED_ANNOTATION, OWNER_LABEL, PARENT_LABEL } from "../../../shared/api/names.ts";
import { SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import { applyChild, ChildError, deleteChild, patchChild } from "../children/apply.ts";
import { desiredScaledObject } from "../children/scaled-object.ts";
import type { Parent } from "./parent.ts";
import type { Pass } from "./pass.ts";

/** Creates, corrects or removes the object's ScaledObject. Gives what keeps it from that, which is worth retrying. */
export async function keepScaledObject(pass: Pass, parent: Parent): Promise<Problem | undefined> {
  try {
    return await converge(pass, parent);
  } catch (error) {
    if (error instanceof ChildError) return error.problem;
    throw error;
  }
}

async function converge(pass: Pass, parent: Parent): Promise<Problem | undefined> {
  const { config, view, scaledObjects } = pass.cluster;
  const { route, problem } = view.read(parent.resource);
  const child = scaledObjects.childOf(parent.resource);
  const keda = config.scaling.mode === "keda";
  // A faulty edit leaves the child as it is. So does one that is on its way out: its end brings another pass.
  if (!route || problem || (keda && route.scaling.problem) || child?.metadata.deletionTimestamp)
    return undefined;
  if (keda && !scaledObjects.autoscalers.isSynced(namespaceOf(parent.resource))) {
    const message =
      "cannot read this namespace's ScaledObjects and HorizontalPodAutoscalers; the Shard's Degraded condition says why";
    return { reason: "AutoscalersUnknown", message };
  }

  const wanted = scaledObjects.wantedFor(route);
  if (wanted === "yes") {
    const desired = desiredScaledObject(config, pass.self.proxy.namespace, parent.resource, route);
    await applyChild(pass.kube, parent, SCALED_OBJECTS, desired, child);
  } else if (child && route.scaling.optOut === "orphan") await orphan(pass, parent, child);
  else await removeScaledObject(pass, parent);
  return undefined;
}

/** The app stays in use, so KEDA must not put it back to the count that it first found, which is often zero. */
export async function removeScaledObject({ cluster, kube }: Pass, parent: Parent): Promise<void> {
  let child = cluster.scaledObjects.childOf(parent.resource);
  if (!child) return;
  if (child.spec?.advanced?.restoreToOriginalReplicaCount) {
    const spec = { advanced: { restoreToOriginalReplicaCount: false } };
    child = await patchChild(kube, parent, SCALED_OBJECTS, child, { spec });
  }
  await deleteChild(kube, parent, SCALED_OBJECTS, child);
}

async function orphan({ kube }: Pass, parent: Parent, child: ScaledObject): Promise<void> {
  const { uid } = parent.resource.metadata;
  await patchChild(kube, parent, SCALED_OBJECTS, child, {
    metadata: {
      ownerReferences: child.metadata.ownerReferences?.filter((owner) => owner.uid !== uid),
      labels: { [OWNER_LABEL]: null, [PARENT_LABEL]: null },
      annotations: { [APPLIED_ANNOTATION]: null },
    },
  });
}
