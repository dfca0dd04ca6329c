/** The release that the upgrade tests start from, built from this repository's history. */
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";

export const OLD_COMMIT = "d710ffd";
export const OLD_ROOT = join(ROOT, ".releases", OLD_COMMIT);
export const BUILD_TIMEOUT_MS = 600_000;

/** Exports the old release to OLD_ROOT, installs its own dependencies and compiles it, unless an earlier run has. */
export async function buildOldRelease(): Promise<void> {
  // The build writes this file last.
  if (existsSync(join(OLD_ROOT, "dist/build-id"))) return;
  await run("git", ["-C", ROOT, "cat-file", "-e", `${OLD_COMMIT}^{commit}`]).catch((cause) => {
    throw new Error(
      `the upgrade test builds commit ${OLD_COMMIT}, which this checkout lacks; in a shallow clone, run \`git fetch --unshallow\``,
      { cause },
    );
  });
  rmSync(OLD_ROOT, { recursive: true, force: true });
  mkdirSync(OLD_ROOT, { recursive: true });
  const archive = join(OLD_ROOT, "source.tar");
  await run("git", ["-C", ROOT, "archive", `--output=${archive}`, OLD_COMMIT]);
  await run("tar", ["--extract", `--file=${archive}`, `--directory=${OLD_ROOT}`]);
  const options = ["--include=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  await run("npm", ["ci", `--prefix=${OLD_ROOT}`, ...options]);
  await run(process.execPath, [join(OLD_ROOT, "bin/build.js")]);
}

/** Calls a function without arguments in a module of the old release, in a process of its own. The result is JSON. */
export async function callOld(module: string, name: string): Promise<any> {
  const script = "console.log(JSON.stringify((await import(process.argv[1]))[process.argv[2]]()))";
  const args = ["--input-type=module", "--eval", script, join(OLD_ROOT, module), name];
  return JSON.parse(await run(process.execPath, args));
}
