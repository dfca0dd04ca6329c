import type { Command } from "commander";
import { collect, runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addPlanCommand(program: Command, streams: Streams): void {
  const shardHelp = "default: shard.name in the values, else the installed shard that a file is named after";
  const command = program
    .command("plan")
    .description("Show which route objects a shard's new values would move, orphan or overlap.")
    .argument("[shard]", shardHelp)
    .requiredOption("-f, --values <file>", "Helm values, or - for standard input; later files win", collect)
    .option("--reuse-values", "lay the files over the installed values, as Helm's flag does");
  const namespaceHelp = "only route objects of this namespace (default: all)";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).plan, namespaceHelp);
}
