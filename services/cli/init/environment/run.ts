import { DNS_LABEL } from "../../../../shared/api/host.ts";
import { quote } from "../../../../shared/api/spec-error.ts";
import { buildAll } from "../../cluster/environments.ts";
import { assignmentOf, withNamespaceLabels } from "../../cluster/objects.ts";
import { type CommandContext, type CommonOptions, EXIT_OK } from "../../context.ts";
import { observeContents } from "./observe.ts";
import { planEnvironment } from "./plan.ts";
import { renderEnvironment } from "./render.ts";

export async function initEnvironment(
  { cluster, terminal }: CommandContext,
  options: CommonOptions,
  spelled: string,
): Promise<number> {
  if (options.allNamespaces)
    throw new Error("an Environment is in one namespace; replace -A with -n and that namespace");
  const namespace = options.namespace ?? cluster.namespace;
  const name = spelled.toLowerCase() || namespace;
  if (!DNS_LABEL.test(name))
    throw new Error(
      `${quote(spelled)} cannot name an Environment; write up to 63 letters, digits and hyphens, and pass its namespace with -n`,
    );

  terminal.progress("Reading the cluster");
  const contents = await observeContents(cluster, namespace);
  const planned = planEnvironment(contents, name);
  const { shards, routes } = contents;
  const [subject] = shards ? await withNamespaceLabels(cluster, [planned.manifest]) : [];
  const [environment] = buildAll([planned.manifest], routes);
  if (subject && shards && assignmentOf({ ...subject, environment }, shards)?.selecting.length === 0)
    terminal.warn(
      'no shard that knows Environments selects this one; add the labels or annotations that "shardgate status" shows for your shard, or upgrade it',
    );

  if (terminal.forPeople) terminal.print(planned, renderEnvironment);
  else {
    const about = ({ name: workload }: { name: string }, i: number): string[] =>
      (planned.workloadNotes[i] ?? []).map((note) => `${workload}: ${note}`);
    for (const note of [...planned.notes, ...planned.manifest.spec.workloads.flatMap(about)])
      terminal.warn(note);
    terminal.print(planned.manifest, () => []);
  }
  return EXIT_OK;
}
