import childProcess from "node:child_process";
import dgram from "node:dgram";
import net from "node:net";
import timers from "node:timers/promises";
import workerThreads from "node:worker_threads";
import Environment from "./environment.ts";

/** What a unit test may not do, with the functions through which Node does it. */
const FORBIDDEN: [action: string, owner: object, names: string[]][] = [
  ["start a process", childProcess.ChildProcess.prototype, ["spawn"]],
  ["start a process", childProcess, ["spawnSync", "execSync", "execFileSync"]],
  ["start a thread", workerThreads, ["Worker"]],
  ["listen on a socket", net.Server.prototype, ["listen"]],
  ["connect a socket", net.Socket.prototype, ["connect"]],
  ["open a socket", dgram.Socket.prototype, ["bind"]],
  ["wait in real time", timers, ["setInterval"]],
  ["wait in real time", timers.scheduler, ["wait"]],
];

/**
 * The environment of test/unit. A test fails if it uses a process, a socket or real time, even where the code under test
 * catches the error. Every test has Jest's fake clock, which here drives `pause` and `AbortSignal.timeout` too.
 */
export default class UnitEnvironment extends Environment {
  readonly #restores: (() => void)[] = [];
  readonly #violations: Error[] = [];

  override async setup() {
    await super.setup();
    for (const [action, owner, names] of FORBIDDEN) {
      for (const name of names) this.#replace(owner, name, this.#refusal(action));
    }
    this.#replace(timers, "setTimeout", this.#sleep);
    this.#replace(AbortSignal, "timeout", this.#timeoutSignal);
  }

  handleTestEvent({ name, test }: { name: string; test: { errors: unknown[] } }) {
    // By this event, Jest has taken the real timers that it needs for its own timeouts.
    if (name === "setup") this.#fakeClock();
    if (name === "test_fn_success") test.errors.push(...this.#violations);
    if (name === "test_done") this.#violations.length = 0;
  }

  /** Node's modules are shared with the files that this worker runs next, so they get their functions back. */
  override async teardown() {
    for (const restore of this.#restores) restore();
    await super.teardown();
  }

  #fakeClock() {
    // The fake clock covers these, so they are reached only after `jest.useRealTimers()`.
    const refusal = this.#refusal("wait in real time");
    Object.assign(this.global, { setTimeout: refusal, setInterval: refusal });
    this.fakeTimersModern!.useFakeTimers();
  }

  #replace(owner: any, name: string, replacement: unknown) {
    const original = owner[name];
    owner[name] = replacement;
    this.#restores.push(() => (owner[name] = original));
  }

  #refusal(action: string) {
    const violations = this.#violations;
    return function refuse() {
      const error = new Error(`A unit test may not ${action}. Move this test to test/component.`);
      violations.push(error);
      throw error;
    };
  }

  readonly #sleep = (ms: number, value: unknown, { signal }: { signal?: AbortSignal } = {}) =>
    new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const abort = () => (this.global.clearTimeout(timer), reject(signal!.reason));
      const timer = this.global.setTimeout(() => {
        signal?.removeEventListener("abort", abort);
        resolve(value);
      }, ms);
      signal?.addEventListener("abort", abort, { once: true });
    });

  readonly #timeoutSignal = (ms: number) => {
    const timeout = new AbortController();
    this.global.setTimeout(() => timeout.abort(new DOMException("timed out", "TimeoutError")), ms);
    return timeout.signal;
  };
}
