/** Works out an Environment for a namespace, and what its author should check. It is pure. */
import {
  type EnvironmentResource,
  type EnvironmentSpec,
  MAX_ROUTES,
  MAX_WORKLOADS,
} from "../../../../shared/api/environment.ts";
import type { ObjectMeta, StringMap } from "../../../../shared/api/meta.ts";
import { isOurKey, ownerOf } from "../../../../shared/api/names.ts";
import { DEPLOYMENTS, ENVIRONMENTS } from "../../../../shared/api/resources.ts";
import type { RouteResource } from "../../../../shared/api/route-resource.ts";
import type { Peer } from "../../../../shared/model/peer.ts";
import { some } from "../../terminal/text.ts";
import { chooseContents } from "./choose.ts";
import type { NamespaceContents } from "./observe.ts";
import { type OrderedWorkload, orderWorkloads } from "./order.ts";

export interface PlannedEnvironment {
  readonly manifest: EnvironmentResource & { spec: EnvironmentSpec };
  /** Sentences about the whole. */
  readonly notes: readonly string[];
  /** Sentences about each entry of `spec.workloads`. */
  readonly workloadNotes: readonly (readonly string[])[];
}

/** Helm, Argo CD, Flux and kubectl find their objects by these labels, and might prune an Environment that had one. */
const TRACKING_LABEL =
  /^app\.kubernetes\.io\/(instance|managed-by)$|(^|\.)(helm\.sh|argoproj\.io|fluxcd\.io|applyset\.kubernetes\.io)\//;

/** Throws if no valid Environment can be made. */
export function planEnvironment(contents: NamespaceContents, name: string): PlannedEnvironment {
  const { namespace, shards } = contents;
  const { workloads: chosen, routes, leftOut } = chooseContents(contents, name);
  const routeNames = [...new Set(routes.map(({ metadata }) => metadata.name))];
  if (chosen.length === 0)
    throw new Error(
      `namespace ${namespace} has no Deployment or StatefulSet to put in an Environment; pass another with -n. ${leftOut.join(" ")}`.trim(),
    );
  if (chosen.length > MAX_WORKLOADS || routeNames.length > MAX_ROUTES)
    throw new Error(
      `namespace ${namespace} has ${chosen.length} workloads and ${routeNames.length} route objects, but an Environment takes at most ${MAX_WORKLOADS} and ${MAX_ROUTES}; write one for some of them first`,
    );

  const existing = contents.environments.find(({ metadata }) => metadata.name === name);
  const { idleAfter, schedule } = existing?.spec ?? {};
  const entries = orderWorkloads(chosen, namespace).map((workload) => entryOf(workload, existing));
  const selected = existing ?? routes[0];
  const notes = [
    ...(existing ? [`This replaces the routes and the workloads of the existing Environment ${name}.`] : []),
    ...routeNotes(routes),
    ...(selected && !shards
      ? [
          `You may not list the shards, so the labels are guessed from ${selected.kind} ${selected.metadata.name}. Add any annotation that your shard selects by.`,
        ]
      : []),
    ...(contents.scaledObjects
      ? []
      : ["You may not list ScaledObjects. Remove any workload that one of yours scales."]),
    ...leftOut,
  ];
  return {
    manifest: {
      apiVersion: ENVIRONMENTS.apiVersion,
      kind: ENVIRONMENTS.kind,
      metadata: { name, namespace, ...(selected && selectedMetadata(selected.metadata, shards)) },
      spec: {
        routes: routeNames.length > 0 ? routeNames : undefined,
        idleAfter,
        workloads: entries.map(({ entry }) => entry),
        schedule,
      },
    },
    notes,
    workloadNotes: entries.map((one) => one.notes),
  };
}

function entryOf(
  { object, services, service, isRouted, after, notes: orderNotes }: OrderedWorkload,
  existing: EnvironmentResource | undefined,
): { entry: EnvironmentSpec["workloads"][number]; notes: string[] } {
  const { name } = object.metadata;
  const listed = existing?.spec?.workloads.find((entry) => entry.name === name);
  const needsCount = object.spec.replicas === 0 && !isRouted && !listed;
  const notes = [...orderNotes];
  if (needsCount) notes.push("It is at zero now, so its count is a guess.");
  if (!service && services.length === 0) notes.push("No Service selects its pods, so it is not waited for.");
  else if (!service)
    notes.push(`It is not waited for, as its Services (${some(services)}) also list other or unready pods.`);
  else if (services.length > 1) notes.push(`Its Service is one of several: ${some(services)}.`);
  return {
    entry: {
      name,
      kind: object.kind === DEPLOYMENTS.kind ? undefined : object.kind,
      service,
      replicas: needsCount ? 1 : listed?.replicas,
      after: after.length > 0 ? after : undefined,
    },
    notes,
  };
}

function routeNotes(routes: readonly RouteResource[]): string[] {
  if (routes.length === 0)
    return [
      'No route object leads to these workloads, so only a schedule or a command puts them to sleep. "shardgate init app" prints one.',
    ];
  const owners = new Set(routes.flatMap((route) => ownerOf(route) ?? []));
  return owners.size > 1
    ? [
        `The route objects have several shards (${some([...owners])}), and all will move to the Environment's.`,
      ]
    : [];
}

/** Keeps what any shard's selector tests, so that the shards choose among themselves as they did for the original. */
function selectedMetadata(
  original: ObjectMeta,
  shards: readonly Peer[] | undefined,
): Pick<ObjectMeta, "labels" | "annotations"> {
  const pick = (part: "labels" | "annotations"): StringMap | undefined => {
    const tested = shards?.flatMap(({ selector }) => selector?.[part] ?? []).map(({ key }) => key);
    const kept = Object.entries(original[part] ?? {}).filter(([key]) =>
      tested ? tested.includes(key) : part === "labels" && !isOurKey(key) && !TRACKING_LABEL.test(key),
    );
    return kept.length > 0 ? Object.fromEntries(kept) : undefined;
  };
  return { labels: pick("labels"), annotations: pick("annotations") };
}
