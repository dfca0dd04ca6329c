import type { Command } from "commander";
import { CONFIG_OPTION } from "../options.ts";

export function addValidateCommand(program: Command): void {
  program
    .command("validate")
    .description("Check a shard's values without a cluster. The chart does so before it installs anything.")
    .requiredOption(...CONFIG_OPTION)
    .action(async ({ config: file }: { config: string }) => {
      const { loadConfig } = await import("../../../shared/config/load.ts");
      await loadConfig(file, "release");
      console.log(`${file} is valid`);
    });
}
