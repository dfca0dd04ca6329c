import type { Command } from "commander";
import { runAgainstCluster, timeoutOption } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addDrainCommands(program: Command, streams: Streams): void {
  const drain = program
    .command("drain")
    .description("Hand a shard's route objects to other shards, and keep it from taking new ones.")
    .argument("<shard>", "the shard's name")
    .option("--dry-run", "only show where the objects would go")
    .option("--force", "go on even if no other shard can serve some of them")
    .option("--no-wait", "do not wait until the shard serves nothing")
    .addOption(timeoutOption("how long to wait"));
  runAgainstCluster(drain, streams, async () => (await import("./run.ts")).drain);

  const undrain = program
    .command("undrain")
    .description("Let a drained shard take route objects again.")
    .argument("<shard>", "the shard's name");
  runAgainstCluster(undrain, streams, async () => (await import("./run.ts")).undrain);
}
