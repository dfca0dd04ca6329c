import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { withLock } from "./lock.js";
import { runQuietly } from "./run.js";

export const SANDBOX_TOOLS = [
  "bubblewrap=0.11.1",
  "coredns=1.8.4",
  "etcd=3.4.16",
  "kubernetes-client=1.34.3",
  "kubernetes-helm=4.2.0",
  "kubernetes-server=1.34.3",
  "nodejs=24.16.0",
  "prometheus=2.34.0",
  "redis-server=8.8.0",
  "traefik=3.7.1",
];

export const TEST_TOOLS = ["actionlint=1.7.12", "docker-compose=5.5.1"];

/** Only `npm run test:browser` installs these. */
export const BROWSER_TOOLS = ["firefox=157.0", "geckodriver=0.37.1", "gtk3=3.24.52"];

/**
 * Installs conda-forge packages into the cache, unless they are there already.
 * @param {string[]} packages Each as `name=version`.
 * @returns {Promise<string>} The folder that holds their programs.
 */
export async function installTools(packages) {
  if (process.platform !== "linux") {
    throw new Error(
      "this needs Linux. Elsewhere, use Node 24 for the CLI and docker-compose.yml as the sandbox.",
    );
  }
  const prefix = join(cacheFolder(), createHash("sha256").update(packages.join()).digest("hex").slice(0, 12));
  const complete = join(prefix, ".complete");
  await withLock(prefix, async () => {
    if (existsSync(complete)) return;
    const installer = findInstaller();
    console.error(`Installing ${packages.join(", ")} into ${prefix}`);
    await rm(prefix, { recursive: true, force: true });
    await mkdir(cacheFolder(), { recursive: true });
    const options = ["--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"];
    await runQuietly(installer, ["create", ...options, ...packages]);
    await writeFile(complete, "");
  });
  return join(prefix, "bin");
}

/** @returns {string} */
function cacheFolder() {
  const { SHARDGATE_CACHE, XDG_CACHE_HOME } = process.env;
  return resolve(SHARDGATE_CACHE || join(XDG_CACHE_HOME || join(homedir(), ".cache"), "shardgate"));
}

/** @returns {string} */
function findInstaller() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const installer = ["micromamba", "mamba", "conda"]
    .flatMap((name) => folders.map((folder) => join(folder, name)))
    .find((file) => existsSync(file));
  if (installer) return installer;
  throw new Error(
    'micromamba, mamba or conda must be on the PATH. To get micromamba: "${SHELL}" <(curl -L micro.mamba.pm/install.sh)',
  );
}
