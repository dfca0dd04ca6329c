import type { Command } from "commander";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addStatusCommand(program: Command, streams: Streams): void {
  const command = program
    .command("status")
    .description("List the shards, and the route objects that need attention.")
    .option("-w, --watch", "keep running, and print each change");
  const namespaceHelp = "only route objects of this namespace (default: all that you may read)";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).status, namespaceHelp);
}
