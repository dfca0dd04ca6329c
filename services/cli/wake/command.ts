import { type Command, Option } from "commander";
import { parseDurationOption, runAgainstCluster, timeoutOption } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";

const TARGET = [
  "<target>",
  "an Environment or a route object, as NAME, KIND/NAME or NAMESPACE/NAME",
] as const;
const NAMESPACE_HELP = "namespace of NAME (default: the context's)";

export function addWakeCommands(program: Command, streams: Streams): void {
  const wake = program
    .command("wake")
    .description("Wake an app or an Environment, and keep it awake for a time.")
    .argument(...TARGET)
    .addOption(forOption("default: its idle period, and at least 1m"))
    .option("--wait", "show the steps, and end once a request would be served")
    .addOption(timeoutOption("how long --wait waits"));
  runAgainstCluster(wake, streams, async () => (await import("./run.ts")).wake, NAMESPACE_HELP);

  const sleep = program
    .command("sleep")
    .description("Put an app or an Environment to sleep, until its next request or for a time.")
    .argument(...TARGET)
    .addOption(forOption("requests get 503 meanwhile; default: the next request wakes it"))
    .addOption(timeoutOption("without --for, how long to wait until it is asleep"));
  runAgainstCluster(sleep, streams, async () => (await import("./run.ts")).sleep, NAMESPACE_HELP);
}

function forOption(detail: string): Option {
  const description = `such as 2h or 3d, or 0 to cancel any wake or sleep (${detail})`;
  return new Option("--for <duration>", description).argParser(parseDurationOption);
}
