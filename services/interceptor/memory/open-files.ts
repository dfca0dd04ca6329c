import { readFileSync } from "node:fs";

/** The share of the process's file descriptors that is kept for watches, probes, files and the admin port. */
const RESERVED_SHARE = 0.05;
const MIN_RESERVED = 128;

/** How many sockets the request path may have open. Node has raised the soft limit on open files to the hard one. */
export function socketLimit(): number {
  const limits = process.platform === "linux" ? readFileSync("/proc/self/limits", "utf8") : "";
  const files = Number(/^Max open files +(\d+)/m.exec(limits)?.[1]);
  return files ? Math.floor(files - Math.max(MIN_RESERVED, files * RESERVED_SHARE)) : Infinity;
}
