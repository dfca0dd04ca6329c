/** The value below which this share of the values lies, interpolated. */
export function quantile(values: ArrayLike<number>, share: number): number {
  const sorted = Float64Array.from(values).sort();
  const at = (sorted.length - 1) * share;
  const below = sorted[Math.floor(at)] ?? NaN;
  return below + ((sorted[Math.ceil(at)] ?? NaN) - below) * (at % 1);
}

/** Samples by measure and subject. The first subject of a measure is the one that the others are compared with. */
export class Results {
  readonly #measures = new Map<string, Map<string, number[]>>();

  add(measure: string, subject: string, value: number): void {
    if (!Number.isFinite(value)) throw new Error(`${subject} gave ${value} for "${measure}"`);
    const subjects = this.#measures.get(measure) ?? new Map<string, number[]>();
    this.#measures.set(measure, subjects.set(subject, [...(subjects.get(subject) ?? []), value]));
  }

  toJSON(): Record<string, Record<string, number[]>> {
    return Object.fromEntries(
      Array.from(this.#measures, ([measure, subjects]) => [measure, Object.fromEntries(subjects)]),
    );
  }

  /** As a Markdown table. */
  toString(): string {
    const rows = [["Measure", "Subject", "Median", "Quartiles", "Range", "Samples", "× first"]];
    for (const [measure, subjects] of this.#measures) {
      let first: number | undefined;
      for (const [subject, values] of subjects) {
        const at = (share: number) => format(quantile(values, share));
        const median = quantile(values, 0.5);
        const spread = values.length > 1 ? [`${at(0.25)}–${at(0.75)}`, `${at(0)}–${at(1)}`] : ["", ""];
        rows.push([
          first === undefined ? measure : "",
          subject,
          at(0.5),
          ...spread,
          String(values.length),
          first ? format(median / first) : "",
        ]);
        first ??= median;
      }
    }
    const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)));
    rows.splice(
      1,
      0,
      widths.map((width) => "-".repeat(width)),
    );
    return rows
      .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column]!)).join(" | ")} |`)
      .join("\n");
  }
}

function format(value: number): string {
  return value.toLocaleString("en", { maximumSignificantDigits: 3 });
}
