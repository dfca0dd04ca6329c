import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { isRunning } from "../../sandbox/control.ts";
import { start, stop } from "../../sandbox/host.ts";
import { Layout, ROOT } from "../../sandbox/layout.ts";
import { Sandbox } from "../../../test/support/sandbox.ts";
import { Results } from "./results.ts";

const FOLDER = join(ROOT, ".bench-run");

/** One round's values by measure. A measure's name ends with its unit: "Time to wake (ms)". */
export type Values = Record<string, number>;

export interface BenchOptions {
  /** The number of rounds, in place of each benchmark's default. */
  readonly rounds?: number | undefined;
  readonly haproxy?: string | undefined;
  /** Use the sandbox that `npm start` has running, whose shards then share the machine. */
  readonly reuse?: boolean | undefined;
}

/** What a file of tools/bench is given: `export default async function (bench: Bench)`. */
export class Bench {
  readonly options: BenchOptions;
  readonly results = new Results();
  #sandbox: Sandbox | undefined;

  constructor(options: BenchOptions) {
    this.options = options;
  }

  /** A sandbox without shards, started on first use. It ends with the benchmark. */
  async sandbox(): Promise<Sandbox> {
    if (this.#sandbox) return this.#sandbox;
    if (this.options.reuse) {
      if (!(await isRunning(new Layout(ROOT))))
        throw new Error("--reuse needs a sandbox; run `npm start -- --detach`");
      return (this.#sandbox = new Sandbox(ROOT));
    }
    this.#sandbox = new Sandbox(FOLDER);
    await stop(this.#sandbox.layout);
    rmSync(FOLDER, { recursive: true, force: true });
    mkdirSync(FOLDER);
    await start(this.#sandbox.layout, { shards: [], crds: true }, () => {}, new AbortController().signal);
    return this.#sandbox;
  }

  record(subject: string, values: Values): void {
    for (const [measure, value] of Object.entries(values)) this.results.add(measure, subject, value);
  }

  /** Runs each subject once a round, in an order that rotates, so that a noisy spell falls on all alike. */
  async alternate(
    rounds: number,
    subjects: Record<string, (round: number) => Values | Promise<Values>>,
  ): Promise<void> {
    const all = Object.entries(subjects);
    for (let round = 0; round < (this.options.rounds ?? rounds); round++) {
      const first = round % all.length;
      for (const [subject, measure] of [...all.slice(first), ...all.slice(0, first)])
        this.record(subject, await measure(round));
    }
  }

  /** Stops the sandbox, so that no benchmark inherits another's objects or its API server's backlog. */
  async close(): Promise<void> {
    const sandbox = this.#sandbox;
    this.#sandbox = undefined;
    if (sandbox === undefined) return;
    if (this.options.reuse) return sandbox.cleanUp();
    await sandbox.disconnect();
    await stop(sandbox.layout);
  }
}
