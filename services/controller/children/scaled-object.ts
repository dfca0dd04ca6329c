/** The ScaledObject through which KEDA scales a route object's workload. It has the shape that the add-on gives it. */
import { componentName, SCALER_PORT } from "../../../shared/api/names.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { PAUSED_ANNOTATION, PAUSED_REPLICAS_ANNOTATION, type Scaling } from "../../../shared/api/scaling.ts";
import type { StringMap } from "../../../shared/api/meta.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { type ScaledObject, TRIGGER_KEYS } from "../../../shared/kube/autoscalers.ts";
import { childMetadata } from "./metadata.ts";

const POLLING_SECONDS = 15;

/** `home` is the namespace that the shard is installed in. */
export function desiredScaledObject(
  config: Config,
  home: string,
  parent: RouteResource,
  route: RouteObject,
): ScaledObject {
  const { scaling } = route;
  const service = config.scaler.service.name || componentName(config.shard.name, "scaler");
  // KEDA is strict about the spelling of these two, so they pass on as they were understood.
  const excludeFromChildren = [
    ...config.controller.excludeFromChildren,
    PAUSED_ANNOTATION,
    PAUSED_REPLICAS_ANNOTATION,
  ];
  const inheriting = { shard: config.shard, controller: { ...config.controller, excludeFromChildren } };
  return {
    metadata: childMetadata(inheriting, parent, route.name, { annotations: pauseAnnotations(scaling) }),
    spec: {
      scaleTargetRef: scaling.workload,
      pollingInterval: POLLING_SECONDS,
      cooldownPeriod: Math.ceil(scaling.scaledownMs / 1000),
      initialCooldownPeriod: Math.ceil(scaling.initialCooldownMs / 1000),
      minReplicaCount: scaling.min,
      maxReplicaCount: scaling.max,
      advanced: { restoreToOriginalReplicaCount: true },
      triggers: [
        {
          type: "external-push",
          metadata: {
            scalerAddress: `${service}.${home}:${SCALER_PORT}`,
            [TRIGGER_KEYS[route.kind]]: route.name,
          },
        },
      ],
    },
  };
}

function pauseAnnotations({ pause }: Scaling): StringMap {
  if (!pause) return {};
  return pause.replicas === undefined
    ? { [PAUSED_ANNOTATION]: "true" }
    : { [PAUSED_REPLICAS_ANNOTATION]: String(pause.replicas) };
}
