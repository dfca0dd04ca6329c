import type { Sandbox } from "../../../test/support/sandbox.ts";
import type { Values } from "./bench.ts";
import { cpuMs, memoryMiB } from "./usage.ts";

/** The API server's load while `work` runs, by its own counters and for all its clients. */
export async function apiServerLoad(sb: Sandbox, work: () => Promise<unknown>): Promise<Values> {
  const pid = sb.program("kube-apiserver").pid();
  const read = async () => {
    const metrics = await sb.kubectl("get", "--raw=/metrics");
    const sum = (name: string) =>
      metrics
        .matchAll(new RegExp(`^${name}\\{.*\\} (\\S+)$`, "gm"))
        .reduce((total, [, value]) => total + Number(value), 0);
    return {
      requests: sum("apiserver_request_total"),
      events: sum("apiserver_watch_events_total"),
      watches: sum("apiserver_longrunning_requests"),
      cpu: cpuMs(pid),
      at: performance.now(),
    };
  };
  const before = await read();
  await work();
  const after = await read();
  const rate = (field: keyof typeof before) => (after[field] - before[field]) / (after.at - before.at);
  return {
    "API requests (per second)": 1000 * rate("requests"),
    "Watch events (per second)": 1000 * rate("events"),
    "Open watches": after.watches,
    "The API server (% of a core)": 100 * rate("cpu"),
    "The API server, resident (MiB)": memoryMiB(pid),
  };
}
