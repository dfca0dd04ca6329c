/**
 * `npm run plot:performance -- FILE...`: draws the samples of `npm run bench -- --json FILE` against the add-on's.
 * A row that the files do not measure keeps its earlier ratios, and is marked.
 */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../sandbox/layout.ts";
import { quantile } from "../bench/support/results.ts";
import { svg, text } from "./svg.ts";

const FILE = join(ROOT, "docs/images/performance.svg");
/** The ratios that the plot shows, by row and subject. */
const RATIOS_FILE = join(import.meta.dirname, "performance.json");
const COLOURS = { "add-on": "#3182bd", Shardgate: "#d94801" };

/** A row's label, and the measure that it shows. Of `inverse` ones, more is better. */
const ROWS: { label: string; measure: RegExp; inverse?: boolean }[] = [
  { label: "CPU for a route change at 10,000 routes", measure: /^One route change at 10,000/ },
  { label: "First request to replicas = 1", measure: /^First request/ },
  { label: "A new leader, after SIGTERM", measure: /after SIGTERM/ },
  { label: "A new leader, after SIGKILL", measure: /after SIGKILL/ },
  { label: "CPU for a proxied request", measure: /^Requests per CPU-second, 1 KiB/, inverse: true },
  { label: "Its p99", measure: /^Their p99, 1 KiB/ },
  { label: "CPU for one of 100 KiB", measure: /^Requests per CPU-second, 100 KiB/, inverse: true },
  { label: "CPU for one over HTTP/2", measure: /^Requests per CPU-second, HTTP\/2/, inverse: true },
  { label: "CPU for one on a new connection", measure: /^Requests per CPU-second, new/, inverse: true },
  { label: "API writes per new object", measure: /^Writes per new object/ },
  { label: "1,000 objects all Ready", measure: /^1,000 objects all Ready/ },
  { label: "Ready endpoint to answer", measure: /^Ready endpoint/ },
  { label: "The controller's memory", measure: /^controller: resident/ },
  { label: "The proxy's memory", measure: /^Resident memory, 1,000 routes/ },
];

type Samples = Record<string, number[]>;

/** Divides each sample by the add-on's median, for the rows that these measures cover. */
function ratiosOf(measures: [string, Samples][]): Record<string, Samples> {
  const ratios: Record<string, Samples> = {};
  for (const { label, measure, inverse } of ROWS) {
    const samples = measures.find(([name, subjects]) => measure.test(name) && subjects["add-on"])?.[1];
    if (!samples) continue;
    const median = quantile(samples["add-on"]!, 0.5);
    const ratioOf = (value: number) => Number((inverse ? median / value : value / median).toPrecision(3));
    ratios[label] = Object.fromEntries(
      Object.keys(COLOURS).map((subject) => [subject, samples[subject]!.map(ratioOf)]),
    );
  }
  return ratios;
}

function draw(measured: Record<string, Samples>, earlier: Record<string, Samples>): string {
  const [width, left, right, top, rowHeight] = [900, 290, 30, 50, 28];
  const bottom = top + ROWS.length * rowHeight;
  const [least, most] = [Math.log(1 / 300), Math.log(4)];
  const x = (ratio: number) =>
    (left + ((width - left - right) * (Math.log(ratio) - least)) / (most - least)).toFixed(1);

  const parts = [
    text(20, 20, "● Shardgate", `fill="${COLOURS.Shardgate}"`),
    text(130, 20, "● KEDA HTTP add-on", `fill="${COLOURS["add-on"]}"`),
    text(width - right, 20, "Each sample ÷ the add-on's median; less is better", 'text-anchor="end"'),
  ];
  for (const ratio of [1 / 100, 1 / 30, 1 / 10, 1 / 3, 1, 3]) {
    parts.push(
      `<path d="M${x(ratio)} ${top - 10}V${bottom}" stroke="${ratio === 1 ? "#888" : "#e5e5e5"}"/>`,
      text(x(ratio), bottom + 18, ratio < 1 ? `1/${Math.round(1 / ratio)}` : ratio, 'text-anchor="middle"'),
    );
  }
  if (ROWS.some(({ label }) => !measured[label])) parts.push(text(20, bottom + 18, "* From an earlier run"));
  for (const [row, { label }] of ROWS.entries()) {
    const ratios = measured[label] ?? earlier[label];
    if (!ratios) throw new Error(`no samples for "${label}"; run its benchmark, with --peers`);
    const y = top + (row + 0.5) * rowHeight;
    parts.push(text(left - 12, y, measured[label] ? label : `${label} *`, 'text-anchor="end" dy="4"'));
    for (const [i, [subject, colour]] of Object.entries(COLOURS).entries()) {
      const dots = ratios[subject]!.map((ratio) => `<circle cx="${x(ratio)}" cy="${y + 4 - 8 * i}" r="4"/>`);
      parts.push(`<g fill="${colour}" fill-opacity="0.5">${dots.join("")}</g>`);
    }
  }
  return svg(width, bottom + 30, parts);
}

const files = process.argv.slice(2);
if (files.length === 0) throw new Error("name the file that `npm run bench -- --json FILE` wrote");
const benchmarks: Record<string, Record<string, Samples>> = Object.assign(
  {},
  ...files.map((file) => JSON.parse(readFileSync(file, "utf8"))),
);
const measured = ratiosOf(Object.values(benchmarks).flatMap(Object.entries));
const earlier: Record<string, Samples> = JSON.parse(readFileSync(RATIOS_FILE, "utf8"));
writeFileSync(FILE, draw(measured, earlier));
writeFileSync(RATIOS_FILE, `${JSON.stringify({ ...earlier, ...measured })}\n`);
console.log(`wrote ${FILE} and ${RATIOS_FILE}; run \`npm run format\``);
