import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { TOOLS } from "../../tools/sandbox/layout.ts";
import { run } from "../../tools/sandbox/shell.ts";

/** Beside the other programs that the tests fetch. */
const CACHED = join(TOOLS, "../../promtool");

/**
 * The path of promtool. conda-forge's Prometheus comes without it, so unless it is on the PATH, it is taken out of
 * Debian's or Ubuntu's package. That installs nothing and needs no root.
 */
export async function promtool(): Promise<string> {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "promtool"));
  const found = [...onPath, CACHED].find((file) => existsSync(file));
  if (found) return found;

  const folder = mkdtempSync(join(dirname(CACHED), "apt-"));
  try {
    mkdirSync(join(folder, "lists/partial"), { recursive: true });
    const state = ["-qq", `-oDir::State::Lists=${folder}/lists`, `-oDir::Cache=${folder}`];
    const apt = (...args: string[]) => run("env", [`--chdir=${folder}`, "apt-get", ...state, ...args]);
    await apt("update");
    // Newer releases have a package of its own for it.
    await apt("download", "promtool").catch(() => apt("download", "prometheus"));
    const archive = readdirSync(folder).find((name) => name.endsWith(".deb"))!;
    await run("dpkg-deb", ["--extract", join(folder, archive), folder]);
    renameSync(join(folder, "usr/bin/promtool"), CACHED);
    return CACHED;
  } catch (cause) {
    throw new Error("promtool could not be fetched with apt-get; put it on the PATH", { cause });
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
