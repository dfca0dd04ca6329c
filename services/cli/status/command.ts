import type { Command } from "commander";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addStatusCommand(program: Command, streams: Streams): void {
  const command = program
    .command("status")
    .description(
      "List the shards, count the apps that are asleep and awake, and list the objects that need attention.",
    )
    .option("-w, --watch", "keep running, and print each change");
  const namespaceHelp = "only this namespace, with the state of each app (default: all that you may read)";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).status, namespaceHelp);
}
