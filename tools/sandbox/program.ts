import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, rmSync } from "node:fs";
import { constants } from "node:os";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { HOST_PROC } from "./layout.ts";

// This script writes its pid outside the sandbox to descriptor 4, which is the pid file, and its pid inside to
// descriptor 3. It then becomes the program with exec, which keeps both pids.
const REPORT_PIDS = `read -r pid _ < ${HOST_PROC}/self/stat; echo $pid >&4; echo $$ >&3; exec "$@" 3>&- 4>&-`;

export interface ProgramOptions {
  /** Output is appended to `<files>.log`; `<files>.pid` exists while the program runs. */
  files: string;
  command: string[];
  /** A command that enters namespaces and then runs its remaining arguments. */
  wrapper?: string[];
  env?: NodeJS.ProcessEnv;
}

/** What fault tests can do to a control-plane program or a pod. */
export interface Controllable {
  /** Sends a signal. A program that dies of it is started again. */
  signal(signal: NodeJS.Signals): Promise<void>;
  /** Ends the program with a signal, and keeps it down until `start`. */
  stop(signal: NodeJS.Signals): Promise<void>;
  start(): void;
}

/** One run of a program. */
export class Program {
  readonly exitCode: Promise<number>;
  readonly #pid: Promise<number>;
  #running = true;

  constructor({ files, command, wrapper = [], env }: ProgramOptions) {
    mkdirSync(dirname(files), { recursive: true });
    const log = openSync(`${files}.log`, "a");
    const pidFile = openSync(`${files}.pid`, "w");
    const [file, ...args] = [...wrapper, "/bin/sh", "-c", REPORT_PIDS, "sh", ...command];
    const child = spawn(file!, args, { env, detached: true, stdio: ["ignore", log, log, "pipe", pidFile] });
    closeSync(log);
    closeSync(pidFile);

    this.#pid = firstLine(child.stdio[3] as Readable).then(Number);
    this.exitCode = once(child, "exit").then(([code, signal]) => {
      this.#running = false;
      send(-child.pid!, "SIGKILL"); // As in a container, what the program started ends with it.
      rmSync(`${files}.pid`, { force: true });
      return (code as number | null) ?? 128 + constants.signals[signal as NodeJS.Signals];
    });
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    const pid = await this.#pid;
    if (this.#running && pid > 0) send(pid, signal);
  }

  /** Sends `signal`, and SIGKILL if the program outlives `graceMs`. */
  async end(signal: NodeJS.Signals, graceMs: number): Promise<void> {
    await this.signal(signal);
    const timer = setTimeout(() => void this.signal("SIGKILL"), graceMs);
    await this.exitCode;
    clearTimeout(timer);
  }
}

/** A control-plane program, which is started again whenever it ends. */
export class Daemon implements Controllable {
  readonly #options: ProgramOptions;
  #program?: Program;
  #stopped = false;

  constructor(options: ProgramOptions) {
    this.#options = options;
    this.start();
  }

  start(): void {
    this.#stopped = false;
    if (this.#program) return;
    this.#program = new Program(this.#options);
    void this.#program.exitCode.then(() => {
      this.#program = undefined;
      setTimeout(() => this.#stopped || this.start(), 1000);
    });
  }

  async signal(signal: NodeJS.Signals): Promise<void> {
    await this.#program?.signal(signal);
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    this.#stopped = true;
    await this.#program?.end(signal, 5000);
  }
}

async function firstLine(stream: Readable): Promise<string> {
  for await (const line of createInterface({ input: stream })) return line;
  return "";
}

function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}
