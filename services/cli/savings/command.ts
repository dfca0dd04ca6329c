import { InvalidArgumentError, Option, type Command } from "commander";
import { runAgainstCluster } from "../options.ts";
import type { Streams } from "../terminal/terminal.ts";
import { parseSpan, SPAN_HINT } from "./period.ts";

const MAX_PRICE = 1e9;

export function addSavingsCommand(program: Command, streams: Streams): void {
  const command = program
    .command("savings")
    .description("Report the hours asleep, the CPU and memory saved, and the apps that never slept.")
    .addOption(
      new Option("--since <duration>", "how far back to look").argParser(span).default(7 * 86_400, "7d"),
    )
    .option("--step <duration>", "time between two looks at each app (default: about --since / 1000)", span)
    .option("--cpu-price <price>", "the price of one core for an hour", price)
    .option("--memory-price <price>", "the price of one GiB for an hour", price)
    // The address is parsed later, because a parser's error would repeat a password in it.
    .addOption(
      new Option(
        "--prometheus <address>",
        "a URL, or NAMESPACE/SERVICE:PORT (default: the one that the shards use, or a well-known Service)",
      ).env("SHARDGATE_PROMETHEUS"),
    )
    .option("--prometheus-token-file <file>", "a bearer token for the URL in --prometheus");
  const namespaceHelp = "only apps of this namespace (default: all)";
  runAgainstCluster(command, streams, async () => (await import("./run.ts")).savings, namespaceHelp);
}

function span(text: string): number {
  const seconds = parseSpan(text);
  if (seconds === undefined) throw new InvalidArgumentError(SPAN_HINT);
  return seconds;
}

function price(text: string): number {
  if (/^(\d+\.?\d*|\.\d+)(e-\d+)?$/i.test(text.trim()) && Number(text) <= MAX_PRICE) return Number(text);
  throw new InvalidArgumentError(
    "Write a number up to a billion, with a point and no currency, such as 0.035.",
  );
}
