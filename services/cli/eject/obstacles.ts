/** Why a route object cannot leave, and what it loses if it does. */
import type { RouteObject } from "../../../shared/api/route-object.ts";
import {
  annotationOfPause,
  PAUSED_ANNOTATION,
  PAUSED_REPLICAS_ANNOTATION,
} from "../../../shared/api/scaling.ts";
import { isAnnotated } from "../../../shared/api/names.ts";
import type { Config } from "../../../shared/config/schema.ts";
import type { ScaledObject } from "../../../shared/kube/autoscalers.ts";
import { speaksHttp2, type Service, type ServicePort } from "../../../shared/kube/backends.ts";
import type { Environment } from "../../../shared/model/environment.ts";

/** The values of `appProtocol` that a gateway takes for plain HTTP/1.1 or h2c, as the interceptor does. */
const PORTABLE_PROTOCOLS = new Set(["http", "kubernetes.io/h2c", "kubernetes.io/ws"]);

/** An Environment would go on putting its workloads to sleep, and the requests that woke them would pass it by. */
export function findEnvironmentObstacle(
  { key, namespace }: RouteObject,
  environments: readonly Environment[] | undefined,
  force: boolean,
): string | undefined {
  if (!environments)
    return force
      ? undefined
      : "you may not list environments, so it may belong to one that would put it to sleep; ask for that right, or pass --force";
  const name = environments.find(({ members }) => members.some((member) => member.key === key))?.name;
  return (
    name &&
    `it belongs to Environment ${name}, which would put it to sleep; first run "shardgate wake environment/${name} -n ${namespace} --wait" and delete that Environment`
  );
}

/** Says what would keep the app at zero, or take it there again. `replicas` is undefined without a workload. */
export function findSleepCause(
  { scaling: { pause } }: RouteObject,
  replicas: number | undefined,
  usersScaledObjects: readonly ScaledObject[],
): string | undefined {
  if (pause && (pause.replicas ?? replicas) === 0) {
    return `it is paused at zero; remove the annotation ${annotationOfPause(pause)}, or delete the object`;
  }
  for (const scaledObject of usersScaledObjects) {
    const { name, annotations } = scaledObject.metadata;
    const pausedAtZero =
      annotations?.[PAUSED_REPLICAS_ANNOTATION]?.trim() === "0" ||
      (isAnnotated(scaledObject, PAUSED_ANNOTATION) && replicas === 0);
    if (pausedAtZero) return `your ScaledObject ${name} is paused at zero; resume it, or delete it`;
    if (scalesToZero(scaledObject))
      return `your ScaledObject ${name} would put the app to sleep; give it a minReplicaCount of 1 or more and no idleReplicaCount, or delete it`;
  }
  return undefined;
}

function scalesToZero({ spec = {} }: ScaledObject): boolean {
  return !spec.minReplicaCount || ("idleReplicaCount" in spec && spec.idleReplicaCount === 0);
}

/** Lists the ways in which requests could fail, or reach more than before, without the interceptor. `--force` accepts them. */
export function findRisks(
  { staticRoutes }: RouteObject,
  service: Service,
  port: ServicePort,
  config: Config | undefined,
): string[] {
  const { name } = service.metadata;
  const protocol = port.appProtocol?.toLowerCase() ?? "http";
  const risks: string[] = [];
  if (staticRoutes.some(({ mode }) => mode === "Always"))
    risks.push(
      "the requests that its staticRoutes always answer would reach the app; have the app answer them",
    );
  if (service.spec.type === "ExternalName")
    risks.push(`Service ${name} is an ExternalName, which many gateways refuse; check that yours takes one`);
  if (config?.interceptor.upstream.tls.enabled || /^(https|kubernetes\.io\/wss|wss)$/.test(protocol))
    risks.push(`the app expects TLS; give Service ${name} a BackendTLSPolicy`);
  else if (!PORTABLE_PROTOCOLS.has(protocol))
    risks.push(
      `a gateway may refuse the appProtocol ${port.appProtocol} of Service ${name}; change it to ${speaksHttp2(port) ? "kubernetes.io/h2c" : "http"}`,
    );
  return risks;
}

/** Names the features in use that only the interceptor provides. */
export function lostFeatures(
  { coldStart, staticRoutes, timeouts }: RouteObject,
  config: Config | undefined,
): string[] {
  const inUse = {
    "its fallback Service": coldStart.fallback,
    "its placeholder": coldStart.placeholder,
    "its staticRoutes": staticRoutes.length,
    "its response header timeout": timeouts.responseHeader,
    "the Service's name as the Host header": config?.interceptor.upstream.hostHeader === "service",
  };
  return Object.entries(inUse).flatMap(([feature, used]) => (used ? [feature] : []));
}
