/** What the cluster says about one app, and what that leaves this shard's scaler to do. */
import type { Key } from "../../shared/api/meta.ts";
import { ownerOf } from "../../shared/api/names.ts";
import type { RouteObject } from "../../shared/api/route-object.ts";
import type { ScalingSettings } from "../../shared/config/scaling.ts";
import { type EndpointSlice, isReady } from "../../shared/kube/backends.ts";
import type { Workload } from "../../shared/kube/scale.ts";
import { chooseWriter, type WriterCandidates, type Writer } from "../../shared/model/writer.ts";
import type { ServedRoute } from "../../shared/model/served-route.ts";

export interface Situation {
  /** Undefined for a route object that names none. That one is an app by itself. */
  readonly workload: Workload | undefined;
  /** The served route objects that name the workload. Never empty. */
  readonly members: readonly ServedRoute[];
  /** Whose traffic counts: the members', and that of route objects that name their Service but no workload. */
  readonly keys: readonly Key[];
  readonly writer: Writer;
  /** Undefined if replicas are someone else's business. */
  readonly duty: Duty | undefined;
  /** Undefined if the Service is missing or has no EndpointSlices. */
  readonly pods: "none" | "unready" | "ready" | undefined;
  /** Another live shard may be getting some of the traffic. */
  readonly handingOver: boolean;
  /** Whether a route object or autoscaler that is not in the caches can be taken not to exist. */
  readonly synced: boolean;
}

export interface Duty {
  readonly kind: "scale" | "wake";
  /** The route object whose settings apply. */
  readonly route: RouteObject;
  readonly hpaMin: number | undefined;
}

export interface Surroundings extends Omit<WriterCandidates, "routes">, Pick<Situation, "synced"> {
  readonly mode: ScalingSettings["mode"];
}

export function divideWork(
  members: readonly ServedRoute[],
  { mode, synced, scaledObjects, hpas }: Surroundings,
): Pick<Situation, "writer" | "duty"> {
  const owned = members.filter((member) => member.owned);
  // An object that is not claimed yet, or still drains here, gets requests too.
  const routes = (owned.length > 0 ? owned : members).map(({ route }) => route);
  const writer = chooseWriter({ routes, scaledObjects, hpas }, mode);
  if (!("route" in writer) || !writer.route.scaling.workload) return { writer, duty: undefined };

  const children = scaledObjects.filter(({ metadata }) => !metadata.deletionTimestamp);
  const hasChild = children.length > 0;
  // Until the controller has pointed a child at this shard, KEDA does not hear of the requests here.
  const kedaListens = owned.some(({ resource }) =>
    children.some((child) => ownerOf(child) === ownerOf(resource)),
  );
  if (writer.kind === "keda" && kedaListens) return { writer, duty: undefined };

  const { route } = writer;
  const scales = writer.kind !== "keda" && !hasChild && owned.length > 0 && synced && !route.scaling.problem;
  const hpaMin = writer.kind === "hpa" ? Math.max(writer.hpa.spec?.minReplicas ?? 1, 1) : undefined;
  return { writer, duty: { kind: scales ? "scale" : "wake", route, hpaMin } };
}

/** Terminating pods are as good as gone. */
export function podsIn(slices: readonly EndpointSlice[]): Situation["pods"] {
  if (slices.length === 0) return undefined;
  const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
  if (endpoints.some(isReady)) return "ready";
  return endpoints.some(({ conditions }) => !conditions?.terminating) ? "unready" : "none";
}

export function hasPods({ pods }: Situation): boolean {
  return pods === "ready" || pods === "unready";
}
