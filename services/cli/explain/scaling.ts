import { ownerOf } from "../../../shared/api/names.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import { readApplier } from "./applier.ts";
import { HPAS, SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import type { Hpa, ScaledObject } from "../../../shared/kube/autoscalers.ts";
import { ScaleClient, WorkloadError } from "../../../shared/kube/scale.ts";
import { type App, type AppRoute, buildApp } from "../../../shared/model/app.ts";
import { isChildOf, type Writer } from "../../../shared/model/writer.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listObjects } from "../cluster/objects.ts";
import { readConfig, type InstalledShard } from "../cluster/shards.ts";

export interface ScalingSummary {
  readonly writer: Writer["kind"] | "unknown";
  readonly by: string;
  readonly workload?: string | undefined;
  readonly replicas?: number | undefined;
  /** The field manager, such as Helm 4, whose server-side apply sets the workload's replicas or may do so. */
  readonly appliedBy?: string | undefined;
  /** The settings that apply to the app, if any do. */
  readonly settings?: {
    readonly from: string;
    readonly min: number;
    readonly max: number;
    readonly targets: readonly string[];
    readonly maxConcurrencyPerPod?: number | undefined;
    readonly wakeReplicas?: number | undefined;
    readonly scaledownSeconds: number;
    readonly paused: boolean;
  };
}

export async function readScaling(
  cluster: Cluster,
  member: Omit<AppRoute, "owned">,
  owner: string | undefined,
  shard: InstalledShard | undefined,
): Promise<ScalingSummary> {
  const { route, environment } = member;
  const { workload } = route.scaling;
  const [app, replicas] = await Promise.all([
    readApp(cluster, member, owner, shard),
    readReplicas(cluster, route),
  ]);
  const facts = { workload: workload && `${workload.kind} ${workload.name}`, replicas };
  if (!app) return { writer: "unknown", by: "cannot be told without reading the autoscalers", ...facts };
  const { writer } = app;
  if (writer.kind === "foreign")
    return {
      writer: "foreign",
      by: `KEDA, by your ScaledObject ${writer.scaledObject.metadata.name}`,
      ...facts,
    };
  const nobody = (why: string): ScalingSummary => ({ writer: "nobody", by: `nobody: ${why}`, ...facts });
  if (!app.settings) return nobody("the object has opted out of scaling");
  if (!owner) return nobody("no shard owns the object");
  if (!workload) return nobody("the object names no workload");

  const { from, min, max, targets, scaledownMs, pause, maxConcurrency, wakeReplicas } = app.settings;
  const scaler = `the scaler of shard ${owner}`;
  const by =
    writer.kind === "hpa"
      ? `your HorizontalPodAutoscaler ${writer.hpa.metadata.name}; ${scaler} only moves it to and from zero`
      : writer.kind === "keda"
        ? `KEDA, by the generated ScaledObject, with metrics from ${scaler}`
        : scaler;
  const settings = {
    from: from.key,
    min,
    max,
    targets: targets.map(({ metric, value }) => `${metric} ${value}`),
    maxConcurrencyPerPod: maxConcurrency,
    wakeReplicas,
    scaledownSeconds: (environment?.idleAfterMs ?? scaledownMs) / 1000,
    paused: (environment?.pausedBy ?? pause) !== undefined,
  };
  const within = environment ? `; Environment ${environment.name} decides when it sleeps` : "";
  return {
    writer: writer.kind,
    by: by + within,
    ...facts,
    appliedBy: await readApplier(cluster, route),
    settings,
  };
}

/** Gives undefined if the user may not read everything that the App is built from. */
async function readApp(
  cluster: Cluster,
  { route, environment }: Omit<AppRoute, "owned">,
  owner: string | undefined,
  shard: InstalledShard | undefined,
): Promise<App | undefined> {
  const scope = { namespace: route.namespace };
  const loss = "who scales the app is unknown";
  const [siblings, hpas, scaledObjects, config] = await Promise.all([
    cluster.ifAllowed(listObjects(cluster, scope), "list route objects", loss),
    cluster.ifAllowed(cluster.list<Hpa>(HPAS, scope), "list horizontalpodautoscalers", loss),
    cluster.ifAllowed(cluster.list<ScaledObject>(SCALED_OBJECTS, scope), "list scaledobjects", loss),
    shard && readConfig(cluster, shard, "its scaling.mode is guessed from the ScaledObjects"),
  ]);
  if (!siblings || !hpas || !scaledObjects) return undefined;

  const routes = siblings
    .filter((object) => ownerOf(object) === owner)
    .flatMap((object) => routeInForce(object) ?? [])
    .map((sibling) => ({ route: sibling, owned: true }));
  const build = (mode: "native" | "keda"): App =>
    buildApp({ route, owned: true, environment }, { routes, hpas, scaledObjects }, mode);
  if (config) return build(config.scaling.mode);

  const app = build("native");
  const hasChild = scaledObjects.some((object) => app.routes.some((parent) => isChildOf(parent, object)));
  return hasChild ? build("keda") : app;
}

/** Gives undefined if the workload cannot be read. The object's conditions say why. */
async function readReplicas(
  { kube }: Cluster,
  { namespace, scaling }: RouteObject,
): Promise<number | undefined> {
  if (!scaling.workload) return undefined;
  try {
    return (await new ScaleClient(kube).read({ ...scaling.workload, namespace })).replicas;
  } catch (error) {
    if (error instanceof WorkloadError || hasStatus(error, 403)) return undefined;
    throw error;
  }
}
