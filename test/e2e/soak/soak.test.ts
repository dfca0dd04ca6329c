/** `npm run test:soak`: half an hour of traffic and churn, over which nothing may keep growing. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { useStage, type Stage } from "../faults/support/stage.ts";
import type { Pod } from "../../support/index.ts";

const MINUTES = Number(process.env.SHARDGATE_SOAK_MINUTES ?? 30);
const SAMPLE_MS = 10_000;
const MIB = 2 ** 20;

/** By how much a measure's floor may rise from the middle third of the run to the last. */
const ALLOWANCE: Record<string, number> = {
  "resident MiB": 20,
  "heap MiB": 3,
  descriptors: 8,
  timers: 8,
  series: 60,
  keys: 15,
};

const stage = useStage(1, { rigged: false });

async function measurePod(pod: Pod): Promise<Record<string, number>> {
  const lines = (await pod.metricsText()).split("\n").filter((line) => /^\w/.test(line));
  const value = (series: RegExp): number =>
    Number(
      lines
        .find((line) => series.test(line))
        ?.split(" ")
        .at(-1),
    );
  return {
    "resident MiB": value(/^process_resident_memory_bytes/) / MIB,
    "heap MiB": value(/^nodejs_heap_space_size_used_bytes\{.*space="old"/) / MIB,
    descriptors: value(/^process_open_fds/),
    timers: value(/^nodejs_active_resources\{.*type="Timeout"/) || 0,
    series: lines.length,
  };
}

async function measure(
  { sandbox }: Stage,
  pods: Pod[],
): Promise<[subject: string, Record<string, number>][]> {
  const samples = await Promise.all(pods.map(async (pod) => [pod.name, await measurePod(pod)] as const));
  return [...samples, ["redis", { keys: Number(await sandbox.redisCli("dbsize")) }]] as never;
}

/** Garbage and work in progress come and go. What leaks lifts the lowest readings too. */
function floorsByThird(samples: number[]): number[] {
  const size = Math.floor(samples.length / 3);
  return [0, 1, 2].map((third) => Math.min(...samples.slice(third * size, (third + 1) * size)));
}

test(
  `memory, sockets, timers, Redis keys and metric series level off within ${MINUTES} minutes`,
  async () => {
    const history = new Map<string, number[]>();
    let wakes = 0;
    const run = async (): Promise<void> => {
      const pods = await stage.pods();
      for (
        const end = performance.now() + MINUTES * 60_000;
        performance.now() < end;
        await sleep(SAMPLE_MS)
      ) {
        for (const [subject, values] of await measure(stage, pods)) {
          for (const [name, value] of Object.entries(values))
            history.set(`${subject}|${name}`, [...(history.get(`${subject}|${name}`) ?? []), value]);
        }
        if ((await stage.sleeper.replicas()) === 0) await stage.wakes().then(() => wakes++);
      }
    };
    const rows = () =>
      [...history].map(([series, samples]) => {
        const [subject, name] = series.split("|") as [string, string];
        return { subject, name, floors: floorsByThird(samples) };
      });
    await stage.perform({ name: "soak", run }).finally(() => {
      const table = rows().map(
        ({ subject, name, floors }) =>
          `${subject} ${name}: ${floors.map((floor) => floor.toFixed(1)).join(", ")}`,
      );
      const totals = JSON.stringify({ ...stage.totals, changes: stage.churn.changes, wakes });
      process.stdout.write(`Lowest reading in each third of the run\n${table.join("\n")}\n${totals}\n`);
    });
    expect(rows().filter(({ name, floors }) => !(floors[2]! - floors[1]! <= ALLOWANCE[name]!))).toEqual([]);
  },
  (MINUTES + 10) * 60_000,
);
