import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import type { V1Container } from "@kubernetes/client-node";
import { ROOT, type Layout } from "../layout.ts";

/**
 * Returns the command line that stands in for a container on this machine, and throws for an unknown image.
 * An image is known by the end of its repository's name. Shardgate's own images run this package's build, unless
 * `layout.build(tag)` links to another one, which lets several releases share a sandbox.
 */
export function commandOf({ image = "", command, args = [] }: V1Container, layout: Layout): string[] {
  const [, repository, tag = "latest"] = /^(.*?)(?::([^/@]*))?(?:@.*)?$/.exec(image)!;
  const root = existsSync(layout.build(tag)) ? realpathSync(layout.build(tag)) : ROOT;
  const entryPoints: Record<string, string[]> = {
    shardgate: ["node", join(root, "dist/services/cli/main.js")],
    "shardgate/echo": ["node", join(root, "dist/tools/echo/main.js")],
    "shardgate/host": [],
    redis: ["redis-server"],
  };
  const name = Object.keys(entryPoints).find((known) => `/${repository}`.endsWith(`/${known}`));
  if (name === undefined) {
    throw new Error(`the sandbox cannot run ${image}; it has ${Object.keys(entryPoints).join(", ")}`);
  }
  return [...(command ?? entryPoints[name]!), ...args];
}
