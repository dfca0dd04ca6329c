import { bad, NONE, shortTable } from "../terminal/text.ts";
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
