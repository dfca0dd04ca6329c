import type { Command } from "commander";
import { CONFIG_OPTION } from "../options.ts";

const HOOKS = {
  upgrade: "Publish the new selector, and wait until the objects that it leaves out have moved.",
  delete: "Drain the shard, and wait until it is empty.",
};

export function addHookCommands(program: Command): void {
  const hook = program.command("hook").description("Run by the shard chart before an upgrade or uninstall.");
  for (const name of ["upgrade", "delete"] as const) {
    hook
      .command(name)
      .description(HOOKS[name])
      .requiredOption(...CONFIG_OPTION)
      .action(async ({ config }: { config: string }) => (await import("./run.ts")).runHook(name, config));
  }
}
