import type { Command } from "commander";
import { collect, runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addExplainCommand(program: Command, streams: Streams): void {
  const command = program
    .command("explain")
    .description(
      "Say which shard owns a route object or an Environment, how it is routed and scaled, who woke it and when it sleeps.",
    )
    .argument("<target>", "NAMESPACE/NAME, NAME, KIND/NAME, KIND/NAMESPACE/NAME or a URL")
    .option("-H, --header <name:value>", "a header of the URL's request; may be repeated", collect);
  const namespaceHelp = "namespace of NAME (default: the context's), or the only one to search for a URL";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).explain, namespaceHelp);
}
