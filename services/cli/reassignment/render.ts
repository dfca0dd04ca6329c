import { ENVIRONMENTS } from "../../../shared/api/resources.ts";
import type { ObjectRef } from "../cluster/objects.ts";
import { bad, count, NONE, shortTable } from "../terminal/text.ts";
import { isHarmful, type Change } from "./diff.ts";

export function changeTable(changes: readonly Change[], wide: boolean): string[] {
  if (changes.length === 0) return [];
  const rows = changes.map((change) => {
    const { namespace, name, kind, from, to, detail } = change;
    const effect = isHarmful(change) ? bad(change.effect) : change.effect;
    return [effect, namespace, name, kind, from ?? NONE, to ?? NONE, detail];
  });
  return shortTable(["EFFECT", "NAMESPACE", "NAME", "KIND", "FROM", "TO", "DETAIL"], rows, wide);
}

/** Such as `3 route objects and 1 Environment`. */
export function countObjects(objects: readonly Pick<ObjectRef, "kind">[]): string {
  const environments = objects.filter(({ kind }) => kind === ENVIRONMENTS.kind).length;
  const routes = count(objects.length - environments, "route object");
  if (environments === 0) return routes;
  return (environments < objects.length ? `${routes} and ` : "") + count(environments, "Environment");
}
