/**
 * Writes samples in Prometheus's text format. prom-client takes over a second for the series of 10,000 routes, in one
 * piece, during which an interceptor would serve nothing.
 */

export interface Sample<Value = number> {
  readonly labels: Readonly<Record<string, string | number>>;
  readonly value: Value;
}

/** `counts` has one entry per bucket, not cumulative. */
export interface Observations {
  readonly counts: readonly number[];
  readonly count: number;
  readonly sum: number;
}

/** Gives the lines of one series, whose labels are already text. */
export type SeriesFormat<Value> = (labels: string, value: Value) => string;

export function scalarFormat(name: string): SeriesFormat<number> {
  return (labels, value) => `${name}{${labels}} ${numberText(value)}\n`;
}

export function histogramFormat(name: string, buckets: readonly number[]): SeriesFormat<Observations> {
  const starts = buckets.map((le) => `${name}_bucket{le="${le}",`);
  return (labels, { counts, count, sum }) => {
    const rest = `${labels}} `;
    let lines = "";
    let below = 0;
    for (let i = 0; i < starts.length; i++) lines += `${starts[i]}${rest}${(below += counts[i] ?? 0)}\n`;
    return `${lines}${name}_bucket{le="+Inf",${rest}${count}\n${name}_sum{${rest}${numberText(sum)}\n${name}_count{${rest}${count}\n`;
  };
}

/** Gives one metric's text, a series at a time. Each series gets the `common` labels after its own, and there must be one. */
export function* expose<Value>(
  { name, type, help }: { name: string; type: string; help: string },
  samples: Iterable<Sample<Value>>,
  format: SeriesFormat<Value>,
  common: Sample["labels"],
): Generator<string> {
  yield `# HELP ${name} ${escaped(help, /[\\\n]/g)}\n# TYPE ${name} ${type}\n`;
  const last = labelsText(common).slice(0, -1);
  for (const { labels, value } of samples) yield format(`${labelsText(labels)}${last}`, value);
}

/** Each label is followed by a comma. */
function labelsText(labels: Sample["labels"]): string {
  let text = "";
  for (const name in labels) text += `${name}="${escaped(String(labels[name]), /["\\\n]/g)}",`;
  return text;
}

function escaped(text: string, special: RegExp): string {
  return text.replace(special, (character) => (character === "\n" ? "\\n" : `\\${character}`));
}

function numberText(value: number): string {
  return Math.abs(value) === Infinity ? `${value > 0 ? "+" : "-"}Inf` : String(value);
}
