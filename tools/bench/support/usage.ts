/** What a process has used, from /proc. */
import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";

/** CPU time of its living threads, user and system, to the nanosecond. */
export function cpuMs(pid: number): number {
  const ofThread = (id: string): number => {
    try {
      return Number(readFileSync(`/proc/${pid}/task/${id}/schedstat`, "utf8").split(" ")[0]) / 1e6;
    } catch {
      return 0;
    }
  };
  return readdirSync(`/proc/${pid}/task`).reduce((sum, id) => sum + ofThread(id), 0);
}

/** `VmRSS` is all resident memory, `RssAnon` the part that is not shared program files, `VmHWM` the peak. */
export function memoryMiB(pid: number, field: "VmRSS" | "RssAnon" | "VmHWM" = "VmRSS"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`^${field}:\\s*(\\d+) kB`, "m").exec(status)?.[1]) / 1024;
}

/** The most resident memory that the process has while `work` runs, sampled every 20 ms. */
export async function peakMemoryMiB(pid: number, work: () => Promise<unknown>): Promise<number> {
  let peak = 0;
  const sampler = setInterval(() => (peak = Math.max(peak, memoryMiB(pid))), 20);
  await work().finally(() => clearInterval(sampler));
  return peak;
}

/** The unsent and unread bytes of all TCP sockets in the process's network namespace. */
export async function socketQueuesMiB(pid: number): Promise<number> {
  const tables = await Promise.all(
    ["tcp", "tcp6"].map((name) => readFile(`/proc/${pid}/net/${name}`, "utf8")),
  );
  let bytes = 0;
  for (const [, unsent, unread] of tables.join("").matchAll(/ (\w{8}):(\w{8}) /g))
    bytes += parseInt(unsent!, 16) + parseInt(unread!, 16);
  return bytes / 2 ** 20;
}
