/** Each other file of this folder is a program that tries some limits of docs/limits.md. */
import assert from "node:assert/strict";

export interface TrialReport {
  limit: string;
  cpuSeconds: number;
  /** The most that the process has had so far, with the trial's own clients. */
  residentMiB: number;
}

/** Prints a report as a line of JSON. */
export async function trial(limit: string, run: () => unknown): Promise<void> {
  const before = process.cpuUsage();
  await run();
  const { user, system } = process.cpuUsage(before);
  const residentMiB = Math.round(process.resourceUsage().maxRSS / 1024);
  console.log(
    JSON.stringify({ limit, cpuSeconds: (user + system) / 1e6, residentMiB } satisfies TrialReport),
  );
}

/** `far` is about as much as the API server would store. */
export function edge(
  limit: string,
  [most, far]: [number, number],
  refusal: RegExp,
  read: (size: number) => unknown,
) {
  return trial(limit, () => {
    read(most);
    for (const size of [most + 1, far]) assert.throws(() => read(size), refusal, `${limit}: ${size}`);
  });
}

export const many = <T>(count: number, make: (i: number) => T): T[] =>
  Array.from({ length: count }, (_, i) => make(i));
