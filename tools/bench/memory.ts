/** One interceptor with the chart's memory limit, under one flood after another and then under all at once. */
import { setTimeout as sleep } from "node:timers/promises";
import { repeat } from "../../shared/runtime/clock.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench } from "./support/bench.ts";
import { FLOODS } from "./support/memory/floods.ts";
import { Stage } from "./support/proxy/stage.ts";
import { memoryMiB, peakMemoryMiB, socketQueuesMiB } from "./support/usage.ts";

const LIMIT_MIB = 1024;
/** The interceptor collects garbage twice after a flood, a second apart. */
const REST_MS = 4000;

export default async function (bench: Bench): Promise<void> {
  const stage = await Stage.open(bench);
  // One namespace may hold as much as all of them together.
  const holding = { maxPerRoute: 10_000, maxPerNamespace: 10_000 };
  await stage.start({ control: false, interceptor: { holding } });
  await stage.startApp("../memory/app.ts", "kubernetes.io/h2c");
  await stage.service("cold");
  await stage.route("cold");
  await stage.route("http2", { service: "app", port: 8081 });
  await stage.route("http1", { service: "app", port: 8080 });
  await stage.serving("http1.test", "/ok");

  const { interceptor } = stage;
  const pid = interceptor.pid();
  bench.record("before any flood", { "Resident afterwards (MiB)": memoryMiB(pid) });
  const all = Object.keys(FLOODS);
  for (const names of [...all.map((name) => [name]), all]) {
    let queued = 0;
    const flooding = new AbortController();
    const sampling = repeat(250, flooding.signal, async () => {
      queued = Math.max(queued, await socketQueuesMiB(pid));
    });
    const peak = await peakMemoryMiB(pid, async () => {
      await stage.client("../memory/client.ts", [interceptor.ip, "8080", ...names]);
      const isOver = async () => (await interceptor.metric("shardgate_memory_used_bytes")) < 2 ** 20;
      await waitFor(isOver, { timeoutMs: 240_000 });
    });
    flooding.abort();
    await Promise.all([sampling, sleep(REST_MS)]);
    await stage.serving("http1.test", "/ok");
    bench.record(names === all ? "a quarter of each, at once" : names[0]!, {
      "Peak resident (MiB)": peak,
      "Peak in socket buffers (MiB)": queued,
      "Resident afterwards (MiB)": memoryMiB(pid),
    });
  }
  const peak = memoryMiB(pid, "VmHWM");
  if (peak > LIMIT_MIB) throw new Error(`the interceptor took ${Math.round(peak)} MiB`);
}
