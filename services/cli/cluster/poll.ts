import { monotonic, pause } from "../../../shared/runtime/clock.ts";

interface PollOptions {
  readonly intervalMs: number;
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
  /** Called each time that the outstanding work changes. */
  readonly onProgress: (outstanding: string) => void;
}

/** Polls until nothing is outstanding, and then gives undefined. On a timeout or an abort, it gives what still is. */
export async function pollUntilDone(
  readOutstanding: () => Promise<string | undefined>,
  { intervalMs, timeoutMs, signal, onProgress }: PollOptions,
): Promise<string | undefined> {
  const deadline = monotonic() + timeoutMs;
  let reported: string | undefined;
  do {
    const outstanding = await readOutstanding();
    if (outstanding === undefined) return undefined;
    if (outstanding !== reported) onProgress(outstanding);
    reported = outstanding;
    if (monotonic() >= deadline) break;
    await pause(Math.min(intervalMs, deadline - monotonic()), signal);
  } while (!signal?.aborted);
  return reported;
}
