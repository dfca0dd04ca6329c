/** Finds what is wrong between an App's Services and its pods, as far as that shows without access to the pods. */
import { parseLabelSelector, satisfies, SelectorError } from "../../../shared/api/label-selector.ts";
import type { Problem } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import {
  findServicePort,
  findSlicePort,
  isReady,
  type Service,
  serviceOfSlice,
} from "../../../shared/kube/backends.ts";
import { serviceKeyOf } from "../../../shared/model/app.ts";
import type { ObservedApp } from "./observed-app.ts";

/**
 * Reports a Service that asks for a label which the workload's selector rules out. The pods may have further labels, so
 * one that the selector does not mention proves nothing. `podSelector` comes from the workload's `/scale`.
 */
export function findSelectorMismatch(
  app: ObservedApp,
  route: RouteObject,
  podSelector: string | undefined,
): string | undefined {
  const selector = serviceOf(app, route)?.spec.selector;
  // A blue-green Service selects another workload's pods on purpose, and they answer.
  if (!selector || !podSelector || slicesOf(app, route).some(({ endpoints }) => endpoints?.length))
    return undefined;
  const ruledOut = readSelector(podSelector).find(
    (requirement) => requirement.key in selector && !satisfies(requirement, selector),
  );
  return (
    ruledOut &&
    `Service ${route.target.service} selects ${ruledOut.key}=${selector[ruledOut.key]}, but the pods of ${app.workload?.kind} ${app.workload?.name} have ${podSelector}; correct the Service's selector`
  );
}

/**
 * Reports a named `targetPort` that no ready pod has. That cannot be seen while the app sleeps, so `reported` stands until
 * the Service names another port or a pod has this one.
 */
export function findMissingTargetPort(
  app: ObservedApp,
  route: RouteObject,
  reported: Problem | undefined,
): string | undefined {
  const service = serviceOf(app, route);
  const port = service && findServicePort(service, route.target.port);
  if (typeof port?.targetPort !== "string") return undefined;
  const remedy = "name the container's port so, or correct the targetPort";
  const message = `Service ${route.target.service} has the targetPort ${port.targetPort}, but its pods have no port of that name; ${remedy}`;

  const withReadyPods = slicesOf(app, route).filter(({ endpoints }) => endpoints?.some(isReady));
  if (withReadyPods.length === 0) return reported?.message === message ? message : undefined;
  if (withReadyPods.some((slice) => findSlicePort(slice, port))) return undefined;
  // After a correction, the slices may still be those of the former port. So this report does not stand once the app sleeps.
  const wasCorrected = reported?.reason === "TargetPortNotFound" && reported.message !== message;
  return wasCorrected
    ? `Service ${route.target.service} now has the targetPort ${port.targetPort}, but no pod shows a port of that name yet; if that lasts, ${remedy}`
    : message;
}

function serviceOf({ backends }: ObservedApp, { target }: RouteObject): Service | undefined {
  return backends.find(({ metadata }) => metadata.name === target.service);
}

function slicesOf({ slices }: ObservedApp, route: RouteObject): ObservedApp["slices"] {
  return slices.filter((slice) => serviceOfSlice(slice) === serviceKeyOf(route));
}

/** A custom resource can publish any text as its selector. */
function readSelector(text: string): ReturnType<typeof parseLabelSelector> {
  try {
    return parseLabelSelector(text);
  } catch (error) {
    if (error instanceof SelectorError) return [];
    throw error;
  }
}
