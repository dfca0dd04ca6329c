/** Clients that take the interceptors in turn. It takes a LimitPlan, and prints a LimitReport of what the echo app measured. */
import { Client } from "undici";
import { quantile } from "../results.ts";

export interface LimitPlan {
  ips: string[];
  host: string;
  clients: number;
  seconds: number;
  workMs: number;
}

export interface LimitReport {
  requests: number;
  /** For each pod, the share of the time between its first and last request in which it had one open. */
  busy: number[];
  peak: number;
  /** Of a request's time, the part that it did not spend in the app. */
  p50: number;
  p99: number;
}

interface Echo {
  pod: string;
  load: { peak: number; busyMs: number; at: number; ownMs: number };
}

const { ips, host, clients, seconds, workMs }: LimitPlan = JSON.parse(process.argv[2]!);
const endAt = performance.now() + seconds * 1000;
const answers: Echo[] = [];
const outside: number[] = [];

async function client(_: unknown, index: number): Promise<void> {
  const connections = ips.map((ip) => new Client(`http://${ip}:8080`));
  for (let turn = index; performance.now() < endAt; turn++) {
    const sentAt = performance.now();
    const options = { method: "GET", path: `/?load&delay=${workMs}`, headers: { host } };
    const { statusCode, body } = await connections[turn % ips.length]!.request(options);
    if (statusCode !== 200) throw new Error(`the answer was ${statusCode}: ${await body.text()}`);
    const answer = (await body.json()) as Echo;
    answers.push(answer);
    outside.push(performance.now() - sentAt - answer.load.ownMs);
  }
}

await Promise.all(Array.from({ length: clients }, client));
const report: LimitReport = {
  requests: answers.length,
  busy: Array.from(Map.groupBy(answers, ({ pod }) => pod).values(), (ofPod) => {
    const [first, last] = [ofPod[0]!.load, ofPod.at(-1)!.load];
    return (last.busyMs - first.busyMs) / (last.at - first.at);
  }),
  peak: answers.reduce((most, { load }) => Math.max(most, load.peak), 0),
  p50: quantile(outside, 0.5),
  p99: quantile(outside, 0.99),
};
process.stdout.write(JSON.stringify(report), () => process.exit());
