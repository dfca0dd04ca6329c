import { InvalidArgumentError, Option, type Command } from "commander";
import { DURATION_HINT, parseDuration } from "../../../shared/api/duration.ts";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addDrainCommands(program: Command, streams: Streams): void {
  const timeout = new Option("--timeout <duration>", "how long to wait; 0 waits for ever");
  const drain = program
    .command("drain")
    .description("Hand a shard's route objects to other shards, and keep it from taking new ones.")
    .argument("<shard>", "the shard's name")
    .option("--dry-run", "only show where the objects would go")
    .option("--force", "go on even if no other shard can serve some of them")
    .option("--no-wait", "do not wait until the shard serves nothing")
    .addOption(timeout.argParser(parseTimeout).default(300_000, "5m"));
  runAgainstCluster(drain, streams, async () => (await import("./run.ts")).drain);

  const undrain = program
    .command("undrain")
    .description("Let a drained shard take route objects again.")
    .argument("<shard>", "the shard's name");
  runAgainstCluster(undrain, streams, async () => (await import("./run.ts")).undrain);
}

function parseTimeout(text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined) throw new InvalidArgumentError(`Please ${DURATION_HINT}.`);
  return ms;
}
