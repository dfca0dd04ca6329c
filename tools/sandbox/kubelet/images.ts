import { join } from "node:path";
import type { V1Container } from "@kubernetes/client-node";
import { ROOT } from "../layout.ts";

/** Each image's entry point on this machine, by the end of the image's repository name. */
const IMAGES: Record<string, string[]> = {
  shardgate: ["node", join(ROOT, "dist/services/cli/main.js")],
  "shardgate/echo": ["node", join(ROOT, "dist/tools/echo/main.js")],
  "shardgate/host": [],
  redis: ["redis-server"],
};

/** The container's command line on this machine. Throws if the sandbox has nothing for its image. */
export function commandOf({ image = "", command, args = [] }: V1Container): string[] {
  const repository = `/${image.replace(/(:[^/@]*)?(@.*)?$/, "")}`;
  const name = Object.keys(IMAGES).find((known) => repository.endsWith(`/${known}`));
  if (name === undefined) {
    throw new Error(`the sandbox cannot run ${image}; it has ${Object.keys(IMAGES).join(", ")}`);
  }
  return [...(command ?? IMAGES[name]!), ...args];
}
