import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll } from "@jest/globals";
import { isRunning } from "../../tools/sandbox/control.ts";
import { start, stop } from "../../tools/sandbox/host.ts";
import { EVERYTHING, type Contents } from "../../tools/sandbox/layout.ts";
import { unique } from "./names.ts";
import { BUSY_FOLDER, RUN_FOLDER, workerFolder } from "./run-folder.ts";
import { Sandbox } from "./sandbox.ts";

const START_TIMEOUT_MS = 600_000;

/** The sandbox that a worker's test files share. What a file makes through it is removed when the file ends. */
export function useSandbox(): Sandbox {
  const folder = workerFolder();
  const sandbox = new Sandbox(folder);
  markBusy();
  beforeAll(async () => {
    if (await isRunning(sandbox.layout)) return;
    mkdirSync(folder, { recursive: true });
    const started = await start(sandbox.layout, EVERYTHING, () => {}, new AbortController().signal);
    // The sandbox outlives this file, and must not keep the worker from exiting after its last one.
    started.unref();
  }, START_TIMEOUT_MS);
  afterAll(() => sandbox.cleanUp());
  return sandbox;
}

/** A sandbox for this file or `describe` block alone, for tests that would disturb others. */
export function usePrivateSandbox({ shards = [], crds = true, init }: Partial<Contents> = {}): Sandbox {
  const folder = join(RUN_FOLDER, unique("private"));
  const sandbox = new Sandbox(folder);
  markBusy();
  beforeAll(async () => {
    mkdirSync(folder, { recursive: true });
    await start(sandbox.layout, { shards, crds, init }, () => {}, new AbortController().signal);
  }, START_TIMEOUT_MS);
  afterAll(async () => {
    await sandbox.disconnect();
    await stop(sandbox.layout);
  });
  return sandbox;
}

function markBusy(): void {
  const entry = join(BUSY_FOLDER, unique("file"));
  beforeAll(() => void mkdirSync(entry, { recursive: true }));
  afterAll(() => rmSync(entry, { recursive: true, force: true }));
}
