import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, TOOLS, type Endpoints, type Layout } from "./layout.ts";
import { quote } from "./shell.ts";

const MARKER = "# Made by `shardgate sandbox`, which empties this folder at each start.\n*\n";

/** Empties .sandbox/, unless something else made a folder of that name. */
export function resetFolder(layout: Layout): void {
  const marker = join(layout.dir, ".gitignore");
  if (existsSync(layout.dir) && readdirSync(layout.dir).length > 0) {
    if (!existsSync(marker) || readFileSync(marker, "utf8") !== MARKER) {
      throw new Error(`${layout.dir} was not made by Shardgate; move it away, or start from another folder`);
    }
    rmSync(layout.dir, { recursive: true });
  }
  for (const folder of [layout.bin(), layout.state(), layout.program("")]) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }
  writeFileSync(marker, MARKER);
}

/** Writes endpoints.json, and commands that reach this sandbox from any shell. */
export function writeEntryPoints(layout: Layout, endpoints: Endpoints): void {
  writeFileSync(layout.endpoints, `${JSON.stringify(endpoints, null, 2)}\n`);

  const tool = (name: string): string => quote(join(TOOLS, name));
  const cluster = `KUBECONFIG=${quote(layout.kubeconfig)} KUBECACHEDIR=${quote(layout.state("cache"))}`;
  const scripts = {
    kubectl: `${cluster} exec ${tool("kubectl")}`,
    helm: `${cluster} exec ${tool("helm")}`,
    "redis-cli": `exec ${tool("redis-cli")} -u ${endpoints.redis}`,
    shardgate: `${cluster} exec ${tool("node")} ${quote(join(ROOT, "dist/services/cli/main.js"))}`,
    enter: enter(layout),
  };
  for (const [name, command] of Object.entries(scripts)) {
    writeFileSync(layout.bin(name), `#!/bin/sh\n${command} "$@"\n`, { mode: 0o755 });
  }
}

/**
 * The script `enter [--pod NAMESPACE/NAME] COMMAND`, which runs a command inside the sandbox. `--pod` suits a server,
 * because the Services' ports are taken in the node's network and free in a pod's.
 */
function enter(layout: Layout): string {
  return [
    `sandbox=$(cat ${quote(`${layout.program("sandbox")}.pid`)}) && network=$sandbox || exit`,
    'if [ "$1" = --pod ]; then',
    `  network=$(cat ${quote(join(layout.dir, "pods"))}/"$2".pid 2> /dev/null) && shift 2 ||`,
    '    { echo "no pod $2 is running; write --pod NAMESPACE/NAME" >&2; exit 2; }',
    "fi",
    'exec nsenter --target "$sandbox" --user --preserve-credentials --net="/proc/$network/ns/net" --mount --pid \\',
    `  env --chdir="$PWD" KUBECONFIG=${quote(layout.state("kubeconfig"))} PATH=${quote(TOOLS)}:"$PATH"`,
  ].join("\n");
}
