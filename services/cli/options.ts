/** The options that several commands share. They are spelled as kubectl's are. */
import { enableCompileCache } from "node:module";
import { InvalidArgumentError, Option, type Command } from "commander";
import { parseDuration } from "../../shared/api/duration.ts";
import type { Format, Streams } from "./terminal/terminal.ts";
import type { CommandContext, CommonOptions } from "./context.ts";

export const CONFIG_OPTION = ["--config <file>", "the shard's values, as YAML or JSON"] as const;
const FORMATS: readonly Format[] = ["json", "yaml", "wide"];

/** Does a command's work, and gives its exit code. */
type Run<Options> = (context: CommandContext, options: Options, argument: string) => Promise<number>;

/** As with kubectl, these options may also stand before the command. */
export function addGlobalOptions(program: Command): void {
  program.enablePositionalOptions();
  for (const option of [...namespaceOptions(""), ...clusterOptions()]) program.addOption(option.hideHelp());
}

/**
 * Makes a command connect to the user's cluster and then do the work that `load` imports.
 * It takes `-n` and `-A` only if `namespaceHelp` describes them.
 */
export function runAgainstCluster<Options>(
  command: Command,
  streams: Streams,
  load: () => Promise<Run<Options>>,
  namespaceHelp?: string,
): void {
  for (const option of [...(namespaceHelp ? namespaceOptions(namespaceHelp) : []), ...clusterOptions()])
    command.addOption(option);
  command.action(async () => {
    const options = command.optsWithGlobals() as CommonOptions & Options;
    if (options.namespace && !namespaceHelp)
      throw new Error(`${command.name()} takes no namespace, since it acts on a whole shard; leave out -n`);
    // Reading a kubeconfig takes a large library, and this halves the time to load it.
    enableCompileCache();
    const [{ withContext }, run] = await Promise.all([import("./context.ts"), load()]);
    const argument = command.args[0]?.trim() ?? "";
    streams.exitCode = await withContext(options, streams, (context) => run(context, options, argument));
  });
}

/** Gathers the values of an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value.replace(/^=/, "")];
}

/** Gives milliseconds, of which 0 means no limit. */
export function timeoutOption(description: string): Option {
  return new Option("--timeout <duration>", `${description}; 0 waits for ever`)
    .argParser(parseDurationOption)
    .default(300_000, "5m");
}

/** Parses a Go duration that may begin with days, such as `1d12h`, to milliseconds. */
export function parseDurationOption(text: string): number {
  const ms = parseDuration(normalize(text).replace(/^(\d+(?:\.\d+)?)\s*d/, (_, days) => `${days * 24}h`));
  if (ms === undefined)
    throw new InvalidArgumentError("Please write a duration such as 30s, 1h30m or 2d, up to 24d.");
  return ms;
}

function namespaceOptions(description: string): Option[] {
  return [
    new Option("-n, --namespace <name>", description).argParser(parseNamespace),
    new Option("-A, --all-namespaces", "route objects of all namespaces").conflicts("namespace"),
  ];
}

function clusterOptions(): Option[] {
  return [
    new Option("-o, --output <format>", "output format").choices(FORMATS).argParser(parseFormat),
    new Option("--kubeconfig <file>", "default: $KUBECONFIG, else ~/.kube/config"),
    new Option("--context <name>", "the kubeconfig context to use"),
  ];
}

function parseNamespace(text: string): string {
  if (/^[-a-z0-9]{1,63}$/.test(normalize(text))) return normalize(text);
  throw new InvalidArgumentError("Write the name of a namespace, such as team-a.");
}

function parseFormat(text: string): Format {
  const format = FORMATS.find((name) => name === normalize(text));
  if (!format) throw new InvalidArgumentError(`Write one of ${FORMATS.join(", ")}.`);
  return format;
}

/** kubectl takes `-n=shop` as well as `-n shop`. */
function normalize(text: string): string {
  return text.replace(/^=/, "").trim().toLowerCase();
}
