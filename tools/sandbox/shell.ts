import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../shared/runtime/log.ts";

/** Runs a program to its end and returns its output. A failure carries what the program said. */
export function run(command: string, args: string[], input = ""): Promise<string> {
  return new Promise((resolve, reject) => {
    const child = execFile(command, args, { maxBuffer: Infinity }, (error, output) =>
      error ? reject(error) : resolve(output),
    );
    // A program that ends without reading its input is judged by its exit code.
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** Repeats `check` until it passes. The error after `seconds` names `what` and the last failure. */
export async function waitFor(what: string, check: () => Promise<unknown>, seconds = 120): Promise<void> {
  const deadline = performance.now() + seconds * 1000;
  for (;;) {
    try {
      await check();
      return;
    } catch (cause) {
      if (performance.now() > deadline) {
        throw new Error(`waited ${seconds} s for ${what}: ${messageOf(cause)}`, { cause });
      }
      await sleep(200);
    }
  }
}

export function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}
