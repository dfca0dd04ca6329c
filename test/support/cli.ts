import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ROOT } from "../../tools/sandbox/layout.ts";
import { createProgram } from "../../services/cli/program.ts";
import { collectingStreams } from "./streams.ts";

export const CLI = join(ROOT, "dist/services/cli/main.js");

export interface CliResult {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** Starts the command with no kubeconfig but this one. `output` grows as it runs. */
export function startCli(kubeconfig: string, args: string[]) {
  const child = spawn(process.execPath, [CLI, ...args], { env: { KUBECONFIG: kubeconfig } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const)
    child[name].setEncoding("utf8").on("data", (text: string) => (output[name] += text));
  const ended = once(child, "close").then(([code]): CliResult => ({ code, ...output }));
  return { output, ended, interrupt: () => (child.kill("SIGINT"), ended) };
}

/** Runs a well-formed operator command in this process, which spares loading its libraries each time. Drops colours. */
export async function runCli(kubeconfig: string, args: string[], input?: string): Promise<CliResult> {
  const { output, streams } = collectingStreams(input);
  try {
    await createProgram(streams).parseAsync(["--kubeconfig", kubeconfig, ...args], { from: "user" });
  } catch (error) {
    output.stderr += (error as Error).message;
    streams.exitCode = 1;
  }
  return { code: streams.exitCode, stdout: stripVTControlCharacters(output.stdout), stderr: output.stderr };
}
