/** A real Prometheus on loopback, with a past that the test writes. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "./ports.ts";
import { waitFor } from "./wait.ts";

/** What Prometheus records when a scrape no longer has a series, or its target has gone. */
export const STALE = "stale";

export interface StoredSeries {
  readonly labels: Readonly<Record<string, string>>;
  /** In order of time, which is in Unix seconds. */
  readonly samples: readonly (readonly [time: number, value: number | typeof STALE])[];
}

export interface PrometheusServer {
  readonly url: string;
  /** Goes through remote write, because promtool's backfill cannot store that a series went stale. */
  write(series: readonly StoredSeries[]): Promise<void>;
  stop(): Promise<void>;
}

export async function startPrometheus(args: string[] = []): Promise<PrometheusServer> {
  const address = `127.0.0.1:${await freePort()}`;
  const folder = mkdtempSync(join(tmpdir(), "shardgate-prometheus-"));
  writeFileSync(join(folder, "prometheus.yml"), "{}");
  // It accepts a sample that is up to half a block older than the newest.
  const storage = ["min-block-duration", "max-block-duration", "retention.time"].map(
    (name) => `--storage.tsdb.${name}=1y`,
  );
  const options = [
    `--web.listen-address=${address}`,
    "--web.enable-remote-write-receiver",
    "--log.level=error",
  ];
  const child = spawn("prometheus", [...options, ...storage, ...args], {
    cwd: folder,
    stdio: ["ignore", "ignore", "inherit"],
  });
  const exited = once(child, "exit").finally(() => rmSync(folder, { recursive: true, force: true }));
  const url = `http://${address}`;
  await waitFor(async () => (await fetch(`${url}/-/ready`)).ok);
  return {
    url,
    write: async (series) => {
      const body = snappy(Buffer.concat(series.map((one) => field(1, encodeSeries(one)))));
      const response = await fetch(`${url}/api/v1/write`, { method: "POST", body });
      if (!response.ok) throw new Error(`Prometheus refused the samples: ${await response.text()}`);
    },
    stop: async () => {
      child.kill("SIGKILL");
      await exited;
    },
  };
}

/** The protobuf message `TimeSeries` of remote write. */
function encodeSeries({ labels, samples }: StoredSeries): Buffer {
  const pairs = Object.entries(labels)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, value]) => Buffer.concat([field(1, Buffer.from(name)), field(2, Buffer.from(value))]));
  const points = samples.map(([time, value]) => {
    const double = Buffer.alloc(8);
    if (value === STALE) double.writeBigUInt64LE(0x7ff0_0000_0000_0002n);
    else double.writeDoubleLE(value);
    return Buffer.from([0x09, ...double, 0x10, ...varint(Math.round(time * 1000))]);
  });
  return Buffer.concat([...pairs.map((pair) => field(1, pair)), ...points.map((point) => field(2, point))]);
}

function field(number: number, content: Buffer): Buffer {
  return Buffer.concat([Buffer.from([number * 8 + 2, ...varint(content.length)]), content]);
}

function varint(number: number): number[] {
  return number < 128 ? [number] : [(number % 128) + 128, ...varint(Math.floor(number / 128))];
}

/** Snappy's format, with all the content as one literal. */
function snappy(content: Buffer): Buffer<ArrayBuffer> {
  const length = Buffer.alloc(4);
  length.writeUInt32LE(content.length - 1);
  return Buffer.concat([Buffer.from([...varint(content.length), 0xfc]), length, content]);
}
