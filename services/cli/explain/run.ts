import { keyOf } from "../../../shared/api/meta.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listVisibleObjects, withNamespaceLabels } from "../cluster/objects.ts";
import { readShards } from "../cluster/shards.ts";
import { EXIT_OK, type CommonOptions, type CommandContext } from "../context.ts";
import { findByName, notFound } from "../cluster/find.ts";
import { renderExplanation } from "./render.ts";
import { explainObject, type ExplainReport } from "./report.ts";
import { matchRequest } from "./request.ts";
import { formatMatch } from "./routing.ts";
import { parseTarget, type Target } from "../cluster/target.ts";

interface ExplainOptions extends CommonOptions {
  readonly header?: readonly string[];
}

type Found = Pick<ExplainReport, "request"> & { readonly objects: RouteResource[] };

export async function explain(
  { cluster, terminal }: CommandContext,
  options: ExplainOptions,
  spelled: string,
): Promise<number> {
  terminal.progress("Reading the cluster");
  const { request, objects } = await find(cluster, parseTarget(spelled, options.header), options);
  const [subjects, shards] = await Promise.all([
    withNamespaceLabels(cluster, objects),
    cluster.ifAllowed(readShards(cluster), "list shards", "their selectors are not shown"),
  ]);
  const report = {
    request,
    objects: await Promise.all(subjects.map((one) => explainObject(cluster, one, shards))),
  };
  terminal.print(report, (safe) => renderExplanation(safe, terminal.wide));
  return EXIT_OK;
}

async function find(cluster: Cluster, { object, location }: Target, options: CommonOptions): Promise<Found> {
  const named = object ? await findByName(cluster, object, options) : [];
  if (named.length > 0) return { objects: named };
  if (!location) throw notFound(cluster, object, options);

  const url = location.host + location.path;
  const found = matchRequest(await listVisibleObjects(cluster, options), location);
  if (!found[0])
    throw new Error(`no route object matches ${url}; check the host and path, and pass any headers with -H`);
  const matches = found.map((one) => ({ ...one, object: keyOf(one.object), match: formatMatch(one.match) }));
  return { request: { url, matches }, objects: [found[0].object] };
}
