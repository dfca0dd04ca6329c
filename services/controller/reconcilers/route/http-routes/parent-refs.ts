import { namespaceOf, type KubeObject } from "../../../../../shared/api/meta.ts";
import { PARENT_REFS_ANNOTATION } from "../../../../../shared/api/names.ts";
import { quote } from "../../../../../shared/api/spec-error.ts";
import type { ParentRef } from "../../../../../shared/api/http-route.ts";
import type { Config } from "../../../../../shared/config/schema.ts";
import { Refusal } from "../../reconciler.ts";

/**
 * Gives the shard's parentRefs, or the allowed ones that the object's annotation picks as `name` or
 * `namespace/name[/section]`.
 */
export function parentRefsOf(gateway: Config["gateway"], object: KubeObject): ParentRef[] {
  const picks = (object.metadata.annotations?.[PARENT_REFS_ANNOTATION] ?? "")
    .split(/[\s,]+/)
    .filter((pick) => pick !== "");
  if (picks.length === 0) return gateway.parentRefs;

  const allowed = [...gateway.parentRefs, ...gateway.allowedParentRefs];
  const refs = picks.flatMap((pick) => {
    const found = allowed.flatMap(
      (ref) => narrowed(ref, pick.toLowerCase().split("/"), namespaceOf(object)) ?? [],
    );
    if (found.length > 0) return found;
    const choices = allowed.map(({ namespace, name, sectionName }) =>
      [namespace, name, sectionName].filter(Boolean).join("/"),
    );
    throw new Refusal({
      reason: "ParentNotAllowed",
      message: `metadata.annotations[${PARENT_REFS_ANNOTATION}]: ${quote(pick)} is not allowed; use ${choices.join(", ")}, or ask the platform team to extend gateway.allowedParentRefs`,
    });
  });
  return [...new Map(refs.map((ref) => [JSON.stringify(ref), ref])).values()];
}

function narrowed(ref: ParentRef, parts: string[], ownNamespace: string): ParentRef | undefined {
  const refNamespace = ref.namespace ?? ownNamespace;
  const [namespace, name, section, ...rest] = parts.length === 1 ? [refNamespace, ...parts] : parts;
  if (namespace !== refNamespace || name !== ref.name || rest.length > 0) return undefined;
  if (!section || section === ref.sectionName) return ref;
  return ref.sectionName === undefined ? { ...ref, sectionName: section } : undefined;
}
