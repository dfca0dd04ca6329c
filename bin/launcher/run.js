import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { delimiter } from "node:path";

/**
 * Runs a launcher. If it fails, this prints the error's message without a stack and sets exit code 1.
 * @param {() => Promise<void>} main
 * @returns {Promise<void>}
 */
export async function launch(main) {
  try {
    await main();
  } catch (error) {
    console.error(`shardgate: ${error instanceof Error ? error.message : String(error)}`);
    process.exitCode = 1;
  }
}

/**
 * @param {string[]} folders
 * @returns {NodeJS.ProcessEnv} This process's environment, with `folders` first on the PATH.
 */
export function withPath(folders) {
  return { ...process.env, PATH: [...folders, process.env.PATH].join(delimiter) };
}

/**
 * Runs a set-up step. Its output is shown only if it fails.
 * @param {string} command
 * @param {string[]} args
 * @param {{cwd?: string, env?: NodeJS.ProcessEnv}} [options]
 * @returns {Promise<void>}
 */
export async function runQuietly(command, args, options = {}) {
  const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (/** @type {string} */ text) => (output += text));
  }
  const [code] = await once(child, "close");
  if (code !== 0) throw new Error(`\`${[command, ...args].join(" ")}\` failed:\n${output.trimEnd()}`);
}

/**
 * Runs the real program on this terminal, passes signals on to it and takes its exit code.
 * @param {string} command
 * @param {string[]} args
 * @param {string[]} path Folders to put first on its PATH.
 * @returns {Promise<void>}
 */
export async function runInForeground(command, args, path) {
  const child = spawn(command, args, { stdio: "inherit", env: withPath(path) });
  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
    process.on(signal, () => child.kill(signal));
  }
  const [code, signal] = /** @type {[number | null, NodeJS.Signals]} */ (await once(child, "exit"));
  process.exitCode = code ?? 128 + constants.signals[signal];
}
