import type { Command } from "commander";
import { runAgainstCluster, timeoutOption } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addEjectCommand(program: Command, streams: Streams): void {
  const command = program
    .command("eject")
    .description(
      "Wake apps for good, point their HTTPRoutes at their own Services, and hand those routes over to you.",
    )
    .argument("[target]", "NAMESPACE/NAME, NAME, KIND/NAME or KIND/NAMESPACE/NAME of a route object")
    .option("--all", "every route object of the namespace")
    .option("--shard <name>", "every route object that this shard owns")
    .option("--dry-run", "only show what would be done")
    .option("--force", "go on even if the gateway may answer otherwise than the interceptor does")
    .addOption(timeoutOption("how long to wait for each app, and then for its gateway"));
  const namespaceHelp = "namespace of NAME or of --all (default: the context's), or the only one for --shard";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).eject, namespaceHelp);
}
