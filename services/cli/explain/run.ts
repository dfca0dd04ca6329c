import { keyOf, namespaceOf } from "../../../shared/api/meta.ts";
import { ENVIRONMENTS, ROUTE_RESOURCES } from "../../../shared/api/resources.ts";
import { type Cluster, ignoreForbidden } from "../cluster/cluster.ts";
import { findByName, namespaceOfTarget, notFound } from "../cluster/find.ts";
import { listEnvironmentsIfAllowed, readInventory } from "../cluster/inventory.ts";
import {
  type AppObject,
  isEnvironment,
  listVisibleObjects,
  withNamespaceLabels,
} from "../cluster/objects.ts";
import { type InstalledShard, readShards } from "../cluster/shards.ts";
import { APP_RESOURCES, parseTarget, type Target } from "../cluster/target.ts";
import { EXIT_OK, type CommonOptions, type CommandContext } from "../context.ts";
import { explainEnvironment } from "./environment.ts";
import { renderExplanation } from "./render.ts";
import { explainObject, type ExplainReport } from "./report.ts";
import { matchRequest } from "./request.ts";
import { formatMatch } from "./routing.ts";

interface ExplainOptions extends CommonOptions {
  readonly header?: readonly string[];
}

type Found = Pick<ExplainReport, "request"> & { readonly objects: AppObject[] };

export async function explain(
  { cluster, terminal }: CommandContext,
  options: ExplainOptions,
  spelled: string,
): Promise<number> {
  terminal.progress("Reading the cluster");
  const { request, objects } = await find(cluster, spelled, options);
  const shards = await cluster.ifAllowed(readShards(cluster), "list shards", "their selectors are not shown");
  const parts = await Promise.all(
    [...Map.groupBy(objects, namespaceOf)].map(([namespace, group]) =>
      explainAll(cluster, namespace, group, shards),
    ),
  );
  const report: ExplainReport = {
    request,
    objects: parts.flatMap((part) => part.objects),
    environments: parts.flatMap((part) => part.environments),
  };
  terminal.print(report, (safe) => renderExplanation(safe, terminal.wide, cluster.now()));
  return EXIT_OK;
}

async function explainAll(
  cluster: Cluster,
  namespace: string,
  wanted: readonly AppObject[],
  shards: readonly InstalledShard[] | undefined,
): Promise<ExplainReport> {
  const inventory = await cluster.ifAllowed(
    readInventory(cluster, namespace),
    "list route objects",
    "each is taken to stand alone",
  );
  const routes =
    inventory?.objects ??
    (await withNamespaceLabels(
      cluster,
      wanted.flatMap((object) => (isEnvironment(object) ? [] : [object])),
    ));
  const keys = new Set(wanted.map(keyOf));
  const isWanted = ({ object }: { object: AppObject }): boolean => keys.has(keyOf(object));
  const [objects, environments] = await Promise.all([
    Promise.all(routes.filter(isWanted).map((one) => explainObject(cluster, one, shards))),
    Promise.all(
      (inventory?.environments ?? [])
        .filter(isWanted)
        .map((one) => explainEnvironment(cluster, one, routes, shards)),
    ),
  ]);
  return { objects, environments };
}

async function find(cluster: Cluster, spelled: string, options: ExplainOptions): Promise<Found> {
  const { object, location } = parseTarget(spelled, options.header, APP_RESOURCES);
  const named = object ? await findNamed(cluster, object, options) : [];
  if (named.length > 0) return { objects: named };
  if (!location) {
    const inNamespace = await findInNamespaceNamedLikeKind(cluster, spelled, options);
    if (inNamespace.length > 0) return { objects: inNamespace };
    throw notFound(cluster, object, options);
  }

  const url = location.host + location.path;
  const found = matchRequest(await listVisibleObjects(cluster, options), location);
  if (!found[0])
    throw new Error(`no route object matches ${url}; check the host and path, and pass any headers with -H`);
  const matches = found.map((one) => ({ ...one, object: keyOf(one.object), match: formatMatch(one.match) }));
  return { request: { url, matches }, objects: [found[0].object] };
}

async function findNamed(
  cluster: Cluster,
  target: NonNullable<Target["object"]>,
  options: CommonOptions,
): Promise<AppObject[]> {
  const kinds = target.kinds.filter((kind) => kind !== ENVIRONMENTS);
  const namespace =
    namespaceOfTarget(target, options) ?? (options.allNamespaces ? undefined : cluster.namespace);
  const [routes, environments] = await Promise.all([
    kinds.length > 0 ? findByName(cluster, { ...target, kinds }, options) : [],
    target.kinds.includes(ENVIRONMENTS) ? listEnvironmentsIfAllowed(cluster, namespace) : [],
  ]);
  return [...environments.filter(({ metadata }) => metadata.name === target.name), ...routes];
}

/** `env/shop` can also be a route object in a namespace named `env`. */
async function findInNamespaceNamedLikeKind(
  cluster: Cluster,
  spelled: string,
  options: CommonOptions,
): Promise<AppObject[]> {
  const [, namespace, name] = /^(env|environments?)\/([^/]+)$/.exec(spelled.toLowerCase()) ?? [];
  if (!namespace || !name || (options.namespace ?? namespace) !== namespace) return [];
  return findByName(cluster, { kinds: ROUTE_RESOURCES, namespace, name }, options).catch(
    (error: unknown) => ignoreForbidden(error) ?? [],
  );
}
