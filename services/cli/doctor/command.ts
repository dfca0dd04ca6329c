import type { Command } from "commander";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addDoctorCommand(program: Command, streams: Streams): void {
  const command = program
    .command("doctor")
    .description("Check CRDs, pods, RBAC, Redis and the Gateway, and give a remedy for each fault.")
    .argument("[shard]", "check only this shard");
  const namespaceHelp = "only route objects of this namespace (default: all that you may read)";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).doctor, namespaceHelp);
}
