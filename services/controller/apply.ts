/** The only place where the controller writes. It compares first, and every write has a precondition. */
import { isDeepStrictEqual } from "node:util";
import { controllerOf, makeKey, namespaceOf, type Key, type KubeObject } from "../../shared/api/meta.ts";
import { qualifiedName, type Resource } from "../../shared/api/resources.ts";
import { hasStatus } from "../../shared/kube/error.ts";
import { patchFor, statusPatchFor, withAppliedNote, type Child, type Patch } from "./compare.ts";
import { confirm } from "./preconditions.ts";
import {
  Refusal,
  type Action,
  type ApplyAction,
  type Plan,
  type ReconcileContext,
  type Write,
} from "./reconcilers/reconciler.ts";

/** A write that was made, in kubectl's words. */
export interface Change {
  readonly verb: "created" | "configured" | "deleted";
  readonly resource: Resource;
  readonly key: Key;
  /** As the API server returned it, or as it was last seen if it was deleted. */
  readonly object: KubeObject;
}

/** Carries out the plan of one reconcile. */
export class Applier {
  /** What was written so far, also if `apply` has thrown. */
  readonly changes: Change[] = [];
  readonly #context: ReconcileContext;
  readonly #attempts: { action: Action; refusal?: Refusal }[] = [];

  constructor(context: ReconcileContext) {
    this.#context = context;
  }

  /** Applies a plan's actions in order. After a refusal it asks for a new plan, and skips the actions that are done. */
  async apply<P extends Plan>(plan: (refusals: readonly Refusal[]) => P): Promise<P> {
    const current = plan(this.#attempts.flatMap(({ refusal }) => refusal ?? []));
    for (const action of current.actions) {
      const earlier = this.#attempts.find((attempt) => isDeepStrictEqual(attempt.action, action));
      if (earlier?.refusal) throw earlier.refusal;
      if (earlier) continue;
      try {
        await this.#perform(action);
        this.#attempts.push({ action });
      } catch (error) {
        const refusal = asRefusal(error, action);
        if (!refusal) throw error;
        this.#attempts.push({ action, refusal });
        return this.apply(plan);
      }
    }
    return current;
  }

  async #perform(action: Action): Promise<void> {
    const { kube, signal, recordEvent, checkWorkload, countHandover } = this.#context;
    switch (action.type) {
      case "apply":
        return action.shared ? this.#applyShared(action) : this.#applyChild(action);
      case "create":
        return this.#changed(
          "created",
          action,
          await kube.create(action.resource, action.object, { signal }),
        );
      case "patch":
        await this.#patch(action, this.#latest(action), action.patch);
        return action.handover && countHandover(action.handover);
      case "status": {
        const object = this.#latest(action);
        const patch = statusPatchFor(object, action.status, new Date());
        return patch && this.#patch(action, object, patch, "status");
      }
      case "delete": {
        const object = this.#latest(action);
        if (object.metadata.deletionTimestamp) return;
        await confirm(this.#context, action.precondition);
        await kube.delete(action.resource, object, { signal });
        return this.#changed("deleted", action, object);
      }
      case "event":
        return recordEvent(action.object, action.eventType, action.event);
      case "checkWorkload": {
        const problem = await checkWorkload(action.workload, signal);
        if (problem) throw new Refusal(problem);
      }
    }
  }

  #applyShared(action: ApplyAction): Promise<void> {
    const { sharedWrites } = this.#context;
    const key = targetOf(action);
    const write = sharedWrites.get(key) ?? this.#applyChild(action).finally(() => sharedWrites.delete(key));
    sharedWrites.set(key, write);
    return write;
  }

  async #applyChild(action: ApplyAction): Promise<void> {
    const { kube, signal } = this.#context;
    const { resource, object: desired, precondition } = action;
    const read = (): Promise<Child | undefined> =>
      kube.get<Child>(resource, namespaceOf(desired), desired.metadata.name, { signal });
    const isFirst = precondition?.type === "OwnsParent" && precondition.neverServed;

    let live = action.live ?? (isFirst ? undefined : await read());
    if (!live) {
      if (!isFirst) await confirm(this.#context, precondition);
      try {
        return this.#changed(
          "created",
          action,
          await kube.create(resource, withAppliedNote(desired), { signal }),
        );
      } catch (error) {
        live = hasStatus(error, 409) ? await read() : undefined;
        if (!live) throw error;
      }
    }
    if (controllerOf(live)?.uid !== controllerOf(desired)?.uid) throw nameTaken(resource, live);
    const patch = patchFor(live, desired);
    if (patch) await this.#patch(action, live, patch);
  }

  async #patch(write: Write, live: KubeObject, patch: Patch, subresource?: "status"): Promise<void> {
    const { kube, signal } = this.#context;
    await confirm(this.#context, write.precondition);
    this.#changed(
      "configured",
      write,
      await kube.patch(write.resource, live, patch, { subresource, signal }),
    );
  }

  /** The object as this reconcile last wrote it, or else as it was observed. */
  #latest(write: Write): KubeObject {
    return this.changes.findLast(({ key }) => key === targetOf(write))?.object ?? write.object;
  }

  #changed(verb: Change["verb"], write: Write, object: KubeObject): void {
    this.changes.push({ verb, resource: write.resource, key: targetOf(write), object });
  }
}

function targetOf({ resource, object }: Write): Key {
  return makeKey(resource.kind, namespaceOf(object), object.metadata.name);
}

function nameTaken(resource: Resource, other: KubeObject): Refusal {
  const owner = controllerOf(other);
  const whose = owner ? `belongs to ${owner.kind} ${owner.name}` : "was made by someone else";
  const message = `${resource.kind} ${other.metadata.name} ${whose} and is left untouched; delete or rename it, or rename this object`;
  return new Refusal({ reason: "NameTaken", message }, resource, owner);
}

/** Undefined for an error that may pass by itself, such as a conflict or a timeout. */
function asRefusal(error: unknown, action: Action): Refusal | undefined {
  if (error instanceof Refusal) return error;
  if (!("resource" in action) || action.type === "status") return undefined;
  const { resource, object } = action;
  if (hasStatus(error, 404) && error.kindNotServed) {
    const message = `the cluster does not serve ${qualifiedName(resource)}; install its CRD`;
    return new Refusal({ reason: "CRDMissing", message }, resource);
  }
  if (!hasStatus(error, 400, 403, 413, 422)) return undefined;
  const remedy = error.rbacDenial
    ? `run "helm upgrade --reuse-values" on the shard's release to restore its roles`
    : "change this object, the shard's values or the policy";
  const message = `the API server refuses ${resource.kind} ${object.metadata.name}; ${remedy}: ${error.message}`;
  return new Refusal({ reason: "ChildRefused", message }, resource);
}
