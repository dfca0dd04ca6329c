/** `npm run plot:scaling`: plays a step, a ramp, a burst and sparse traffic in the running sandbox, and draws the replicas. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isRunning } from "../sandbox/control.ts";
import { Layout, ROOT } from "../sandbox/layout.ts";
import { DEPLOYMENTS } from "../../test/support/resources.ts";
import { Sandbox } from "../../test/support/sandbox.ts";
import { svg, text } from "./svg.ts";

const FILE = join(ROOT, "docs/images/scaling.svg");
const TARGET = 5;
const MAX_REPLICAS = 6;
const STEP_MS = 250;

/** `clients` gives the number of clients that have a request open in each second of a phase. */
const PHASES: { name: string; seconds: number; clients: (second: number) => number }[] = [
  { name: "", seconds: 4, clients: () => 0 },
  { name: "step", seconds: 40, clients: (second) => (second < 20 ? 14 : 4) },
  { name: "ramp", seconds: 50, clients: (second) => Math.min(19, Math.floor(4 + second * 0.4)) },
  { name: "burst", seconds: 55, clients: (second) => (second >= 22 && second < 28 ? 28 : 4) },
  { name: "sparse", seconds: 25, clients: (second) => Number(second % 8 >= 7.5) },
  { name: "idle", seconds: 20, clients: () => 0 },
];

interface Point {
  second: number;
  open: number;
  wanted: number;
  ready: number;
}

async function play(sandbox: Sandbox): Promise<Point[]> {
  const namespace = await sandbox.namespace("plot");
  const spec = {
    scaledownPeriod: 12,
    replicas: { max: MAX_REPLICAS },
    scalingMetric: { concurrency: { targetValue: TARGET } },
  };
  const app = await sandbox.app({ namespace, spec });
  const points: Point[] = [];
  const statuses: Record<string, number> = {};
  let clients = 0;
  let open = 0;
  async function client(): Promise<void> {
    for (open++; open <= clients;) {
      const status = await app.request({ path: "/?delay=500" }).then((answer) => answer.status, String);
      statuses[status] = (statuses[status] ?? 0) + 1;
    }
    open--;
  }

  const began = performance.now();
  const elapsed = (): number => (performance.now() - began) / 1000;
  let start = 0;
  for (const phase of PHASES) {
    for (; elapsed() < start + phase.seconds; await sleep(STEP_MS)) {
      clients = phase.clients(elapsed() - start);
      while (open < clients) void client();
      const {
        spec: { replicas },
        status,
      } = await sandbox.kube.get<any>(DEPLOYMENTS, namespace, app.name);
      points.push({ second: elapsed(), open, wanted: replicas, ready: status.readyReplicas ?? 0 });
    }
    start += phase.seconds;
  }
  console.log("answers:", statuses);
  return points;
}

function draw(points: Point[]): string {
  const [width, height, left, right, top, bottom] = [900, 320, 60, 60, 50, 40];
  const seconds = points.at(-1)!.second;
  const x = (second: number) => (left + ((width - left - right) * second) / seconds).toFixed(1);
  const y = (replicas: number) =>
    (height - bottom - ((height - top - bottom) * replicas) / MAX_REPLICAS).toFixed(1);
  const steps = (value: (point: Point) => number) =>
    `M${x(0)} ${y(0)}${points
      .filter((point, i) => value(point) !== (i > 0 ? value(points[i - 1]!) : 0))
      .map((point) => `H${x(point.second)}V${y(value(point))}`)
      .join("")}H${x(seconds)}`;
  const centred = 'text-anchor="middle"';

  const parts: string[] = [];
  for (let replicas = 0; replicas <= MAX_REPLICAS; replicas++) {
    parts.push(
      `<path d="M${left} ${y(replicas)}H${width - right}" stroke="#e5e5e5"/>`,
      text(left - 14, y(replicas), replicas, `${centred} dy="4"`),
      text(width - right + 16, y(replicas), replicas * TARGET, `${centred} dy="4"`),
    );
  }
  for (let second = 0; second < seconds; second += 20)
    parts.push(text(x(second), height - 20, `${second} s`, centred));
  let start = 0;
  for (const { name, seconds: length } of PHASES) {
    parts.push(text(x(start + length / 2), top - 8, name, `${centred} fill="#666"`));
    start += length;
    parts.push(`<path d="M${x(start)} ${top - 18}V${y(0)}" stroke="#e5e5e5"/>`);
  }
  parts.push(
    `<path d="${steps(({ open }) => open / TARGET)}V${y(0)}Z" fill="#9ecae1" fill-opacity="0.7"/>`,
    `<path d="${steps(({ ready }) => ready)}" fill="none" stroke="#444" stroke-dasharray="3 2"/>`,
    `<path d="${steps(({ wanted }) => wanted)}" fill="none" stroke="#d94801" stroke-width="2"/>`,
    text(left - 20, 18, "━ spec.replicas", 'fill="#d94801"'),
    text(left + 100, 18, "┅ ready pods", 'fill="#444"'),
    text(
      width - right + 24,
      18,
      `■ open requests (target ${TARGET} per replica)`,
      'text-anchor="end" fill="#3182bd"',
    ),
  );
  return svg(width, height, parts);
}

if (!(await isRunning(new Layout(ROOT))))
  throw new Error("this needs a sandbox; run `npm start -- --detach`");
const sandbox = new Sandbox(ROOT);
try {
  mkdirSync(dirname(FILE), { recursive: true });
  writeFileSync(FILE, draw(await play(sandbox)));
  console.log(`wrote ${FILE}`);
} finally {
  await sandbox.cleanUp();
}
