/** The pieces of reports for people. Colour appears only on a terminal, and NO_COLOR turns it off. */
import { stripVTControlCharacters, styleText } from "node:util";

const GAP = 3;
const SHORT_LIST = 20;

export const good = (text: string): string => styleText("green", text);
export const notable = (text: string): string => styleText("yellow", text);
export const bad = (text: string): string => styleText("red", text);
export const strong = (text: string): string => styleText("bold", text);

export const NONE = "<none>";
export const UNKNOWN = "<unknown>";

export function columns(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (cell: string): number => stripVTControlCharacters(cell).length;
  const widths: number[] = [];
  for (const row of rows) row.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, widthOf(cell))));
  return rows.map((row) =>
    row
      .map((cell, i) => cell + " ".repeat((widths[i] ?? 0) - widthOf(cell) + GAP))
      .join("")
      .trimEnd(),
  );
}

export function table(heads: readonly string[], rows: readonly (readonly string[])[]): string[] {
  return columns([heads.map(strong), ...rows]);
}

/** A table that stops after a screenful unless `wide` is set. */
export function shortTable(heads: readonly string[], rows: readonly string[][], wide: boolean): string[] {
  const hidden = wide ? 0 : rows.length - SHORT_LIST;
  if (hidden <= 0) return table(heads, rows);
  return [...table(heads, rows.slice(0, SHORT_LIST)), `and ${hidden} more; -o wide lists them all`];
}

export function indent(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

/** Joins blocks of lines with an empty line between them, and leaves out empty blocks. */
export function paragraphs(...all: readonly (readonly string[])[]): string[] {
  return all.filter((lines) => lines.length > 0).flatMap((lines, i) => (i > 0 ? ["", ...lines] : lines));
}

export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Counts equal words, such as `1 orphan, 3 move`, in the order in which they first occur. */
export function tally(words: readonly string[]): string {
  const groups = Map.groupBy(words, (word) => word);
  return Array.from(groups, ([word, { length }]) => `${length} ${word}`).join(", ");
}

/** Lists the first few items, and says how many more there are. */
export function some(items: readonly string[], limit = 3): string {
  const shown = items.slice(0, limit).join(", ");
  return items.length > limit ? `${shown} and ${items.length - limit} more` : shown;
}

/** Replaces what a terminal would obey, and what would reorder a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, " ");
}
