import type { Command } from "commander";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

export function addInitCommand(program: Command, streams: Streams): void {
  const init = program.command("init").description("Print manifests for what you already run.");
  const command = init
    .command("app")
    .description(
      "Print the route objects that let a Deployment sleep, and wake through its own Service. Nothing is changed.",
    )
    .argument("<name>", "the Deployment")
    .option(
      "--activity <query>",
      "the shard's activity query (default: that of the gateway which its routes use)",
    )
    .option("--service <name>", "the Service to front (default: each that a route or an Ingress names)")
    .option("--port <port>", "the number or name of the Service's port to front");
  runAgainstCluster(
    command,
    streams,
    async () => (await import("./run.ts")).initApp,
    "namespace of the Deployment (default: the context's)",
  );

  const environment = init
    .command("environment")
    .alias("env")
    .description(
      "Print an Environment for the workloads and route objects of a namespace. Nothing is changed.",
    )
    .argument("[name]", "the Environment's name (default: the namespace's)");
  runAgainstCluster(
    environment,
    streams,
    async () => (await import("./environment/run.ts")).initEnvironment,
    "the namespace (default: the context's)",
  );
}
