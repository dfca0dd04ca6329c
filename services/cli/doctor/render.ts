import { bad, columns, good, indent, notable, paragraphs, strong, tally } from "../terminal/text.ts";
import type { Check } from "./check.ts";

const PAINT = { ok: good, warning: notable, skipped: notable, failed: bad };

export function renderChecks({ checks }: { checks: readonly Check[] }): string[] {
  const groups = [...Map.groupBy(checks, ({ shard }) => shard)].map(([shard, group]) => {
    const rows = group.flatMap(({ result, check, message, remedy }) => [
      [PAINT[result](result.padEnd("warning".length)), check.padEnd("Eviction".length), message],
      ...(remedy ? [["", "", `remedy: ${remedy}`]] : []),
    ]);
    return [strong(shard ? `Shard ${shard}` : "Cluster"), ...indent(columns(rows))];
  });
  return paragraphs(...groups, [`${tally(checks.map(({ result }) => result))}.`]);
}
