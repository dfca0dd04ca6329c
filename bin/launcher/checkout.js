import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { bundle } from "./bundle.js";
import { withLock } from "./lock.js";
import { runQuietly, withPath } from "./run.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const SOURCES = ["services", "shared", "tools/sandbox", "tools/echo", "charts", "bin/launcher"];
const STAMP = join(ROOT, "dist/build-id");

/**
 * Brings a checkout's node_modules/ and dist/ up to date. An installed package has both already.
 * @param {string} [tools] The folder of the Node and npm to use, if not the ones on the PATH.
 * @returns {Promise<void>}
 */
export async function prepareCheckout(tools) {
  if (!existsSync(join(ROOT, "tsconfig.build.json"))) return;
  await withLock(ROOT, async () => {
    if (!dependenciesAreCurrent()) {
      console.error("Installing the dependencies with npm ci");
      const options = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
      await runQuietly("npm", ["ci", ...options], { cwd: ROOT, env: withPath(tools ? [tools] : []) });
    }
    if (!existsSync(STAMP) || readFileSync(STAMP, "utf8") !== fingerprint()) await build();
  });
}

/**
 * Compiles without checking types, which is `npm run typecheck`'s job.
 * @returns {Promise<void>}
 */
export async function build() {
  const sources = fingerprint();
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  await runQuietly(process.execPath, [tsc, "--project", "tsconfig.build.json"], { cwd: ROOT });
  const assets = sourceFiles().filter((name) => /^(services|shared)\b/.test(name) && !name.endsWith(".ts"));
  await bundle(ROOT, assets);
  await writeFile(STAMP, sources);
}

/** @returns {string[]} */
function sourceFiles() {
  return SOURCES.flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)),
  ).filter((file) => statSync(join(ROOT, file)).isFile());
}

/** @returns {string} */
function fingerprint() {
  const hash = createHash("sha256");
  for (const file of sourceFiles().sort()) hash.update(file).update(readFileSync(join(ROOT, file)));
  return hash.digest("hex");
}

/** @returns {boolean} */
function dependenciesAreCurrent() {
  const lockfile = join(ROOT, "node_modules/.package-lock.json");
  if (!existsSync(lockfile)) return false;
  const installed = lockedPackages(lockfile);
  return Object.entries(lockedPackages(join(ROOT, "package-lock.json"))).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}

/**
 * @param {string} file
 * @returns {Record<string, {version?: string, optional?: boolean}>}
 */
function lockedPackages(file) {
  return JSON.parse(readFileSync(file, "utf8")).packages;
}
