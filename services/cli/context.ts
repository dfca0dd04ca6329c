import { loadCredentials, type KubeconfigChoice } from "../../shared/kube/credentials.ts";
import { Cluster } from "./cluster/cluster.ts";
import { Terminal, type Format, type Streams } from "./terminal/terminal.ts";

export interface CommonOptions extends KubeconfigChoice {
  readonly output?: Format | undefined;
  readonly namespace?: string | undefined;
  readonly allNamespaces?: boolean | undefined;
}

/** What the commands that read a user's cluster work with. */
export interface CommandContext {
  readonly cluster: Cluster;
  readonly terminal: Terminal;
}

/** A command that cannot do its work throws, and that is exit code 1. */
export const EXIT_OK = 0;
export const EXIT_PROBLEMS = 2;

/** Connects to the cluster, runs the action, and closes the connection. Gives the action's exit code. */
export async function withContext(
  options: CommonOptions,
  streams: Streams,
  action: (context: CommandContext) => Promise<number>,
): Promise<number> {
  const terminal = new Terminal(options.output, streams);
  const cluster = new Cluster(await loadCredentials(options), terminal.warn);
  try {
    await cluster.connect();
    return await action({ cluster, terminal });
  } finally {
    terminal.progress("");
    cluster.close();
  }
}
