import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { send } from "../../tools/sandbox/control.ts";
import type { Layout } from "../../tools/sandbox/layout.ts";

/** A control-plane program or a pod's container, as the sandbox runs it. */
export class Supervised {
  readonly #layout: Layout;
  readonly #target: string;
  readonly #files: string;

  constructor(layout: Layout, target: string, files: string) {
    this.#layout = layout;
    this.#target = target;
    this.#files = files;
  }

  /** Sends a signal. If the program dies of it, the sandbox starts it again. */
  signal(signal: NodeJS.Signals): Promise<void> {
    return send(this.#layout, { action: "signal", target: this.#target, signal });
  }

  /** Ends it, and keeps it down until `start`. */
  stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    return send(this.#layout, { action: "stop", target: this.#target, signal });
  }

  start(): Promise<void> {
    return send(this.#layout, { action: "start", target: this.#target });
  }

  /** Its process ID on the machine, as /proc knows it. */
  pid(): number {
    return Number(readFileSync(`${this.#files}.pid`, "utf8"));
  }

  /** All that it has written, over all its restarts. */
  logText(): string {
    return readFileSync(`${this.#files}.log`, "utf8");
  }

  /** The lines that are JSON. */
  logs(): any[] {
    const lines = this.logText().split("\n").slice(0, -1);
    return lines.filter((line) => line.startsWith('{"')).map((line) => JSON.parse(line));
  }
}

/** A program of this machine that runs in the sandbox's network, outside any pod. */
export class Guest {
  /** Its exit code, or null after a signal. */
  readonly exited: Promise<number | null>;
  readonly #child: ChildProcess;
  #output = "";

  constructor(layout: Layout, command: string, args: string[], env: NodeJS.ProcessEnv = {}) {
    this.#child = spawn(layout.bin("enter"), [command, ...args], {
      env: { ...process.env, ...env },
      detached: true,
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => (this.#output += text));
    }
    this.exited = once(this.#child, "close").then(([code]) => code as number | null);
  }

  output(): string {
    return this.#output;
  }

  async stop(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    const { pid, exitCode, signalCode } = this.#child;
    // The signal goes to the whole process group, because nsenter does not pass signals on.
    if (pid && exitCode === null && signalCode === null) process.kill(-pid, signal);
    await this.exited;
  }
}
