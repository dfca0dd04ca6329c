/** Works out the route objects for a Deployment, and what its owner should know. It is pure. */
import { namespaceOf } from "../../../shared/api/meta.ts";
import {
  ACTIVITY_ANNOTATION,
  FRONT_SERVICE_ANNOTATION,
  SKIP_ROUTE_ANNOTATION,
} from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { HTTP_SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { HttpScaledObject } from "../../../shared/api/route-resource.ts";
import { quote } from "../../../shared/api/spec-error.ts";
import { workloadKey } from "../../../shared/kube/autoscalers.ts";
import type { Service, ServicePort } from "../../../shared/kube/backends.ts";
import type { RouteSummary } from "../../../shared/kube/direct-routes.ts";
import { appKeyOf, serviceKeyOf } from "../../../shared/model/app.ts";
import { findFrontPort, leadsThroughFront } from "../../../shared/model/front-service.ts";
import { indexRoutes } from "../cluster/ingresses.ts";
import type { PodWorkload } from "../cluster/pod-workload.ts";
import { hasPreStop, PRE_STOP } from "../cluster/pre-stop.ts";

export interface ObservedWorkload {
  readonly deployment: PodWorkload;
  /** The Services that select its pods. */
  readonly services: readonly Service[];
  /** The Ingresses and routes that name one of those. */
  readonly routes: readonly RouteSummary[];
  /** For each of their gateways, its controller or class. It is empty if unknown. */
  readonly gateways: readonly string[];
  /** The route objects of the namespace. */
  readonly objects: readonly RouteObject[];
}

export interface InitChoices {
  readonly activity?: string | undefined;
  readonly service?: string | undefined;
  readonly port?: string | undefined;
}

interface Target {
  readonly service: Service;
  readonly port: ServicePort;
}

/** F5's controller also calls its class `nginx`, but has other metrics. It shows as `nginx.org/ingress-controller`. */
const PRESETS: Readonly<Record<string, RegExp>> = {
  traefik: /traefik/,
  "envoy-gateway": /^eg$|envoy/,
  "ingress-nginx": /^nginx$|ingress-nginx/,
  istio: /istio/,
};

/** Throws if no manifest would be safe to apply. */
export function planApp(
  observed: ObservedWorkload,
  choices: InitChoices,
): { objects: HttpScaledObject[]; notes: string[] } {
  const { deployment, services, routes } = observed;
  const { name } = deployment.metadata;
  const namespace = namespaceOf(deployment);
  const existing = observed.objects.find((route) => appKeyOf(route) === workloadKey(namespace, { name }));
  if (existing)
    throw new Error(
      `${existing.kind} ${existing.name} already scales Deployment ${name}; annotate it with ${FRONT_SERVICE_ANNOTATION}: ${existing.target.service}`,
    );

  const targets = chooseTargets(observed, choices);
  const activity = choices.activity?.trim().toLowerCase() || guessActivity(observed.gateways);
  const objects = targets.map((target) => routeObjectFor(observed, target, targets.length > 1, activity));
  const planned = objects.map((object, i) => check(object, targets[i]!, observed));

  const direct = indexRoutes(routes, services);
  const bypasses = planned
    .flatMap((route) => direct.to(serviceKeyOf(route)))
    .filter((way) => !leadsThroughFront(way, planned));
  // The shard keeps the app awake for any other bypass, but cannot see an Ingress.
  const ingress = bypasses.find(({ kind }) => kind === "Ingress");
  if (ingress)
    throw new Error(
      `Ingress ${ingress.name} leads to the app by another Service or port, and could not wake it; leave out --service and --port`,
    );

  const notes = [
    ...new Set(
      bypasses.map(
        ({ kind, name: other }) =>
          `${kind} ${other} reaches the app unseen, so it will stay awake; its Scaling condition will have the remedy`,
      ),
    ),
  ];
  if (!activity)
    notes.push(
      `no one gateway is known to carry the app's requests, so it will be woken but never put to sleep; pass --activity with one of the shard's queries, such as ${Object.keys(PRESETS).join(", ")}`,
    );
  if (!hasPreStop(deployment)) {
    const containers = [{ name: deployment.spec.template.spec.containers[0]?.name, lifecycle: PRE_STOP }];
    const patch = JSON.stringify({ spec: { template: { spec: { containers } } } });
    notes.push(
      `the pods stop at once, so a request can fail as the app goes to sleep; add a preStop sleep: kubectl patch deployment ${name} -n ${namespace} -p '${patch}'`,
    );
  }
  return { objects, notes };
}

function chooseTargets({ deployment, services, routes }: ObservedWorkload, choices: InitChoices): Target[] {
  const [wantedService, wantedPort] = [choices.service, choices.port].map((text) =>
    text?.trim().toLowerCase(),
  );
  const all = services.flatMap((service) =>
    (service.spec.ports ?? [])
      .filter(({ protocol = "TCP" }) => protocol === "TCP")
      .map((port) => ({ service, port })),
  );
  if (all.length === 0)
    throw new Error(
      `no Service with a TCP port selects the pods of Deployment ${deployment.metadata.name}; create one`,
    );
  const allowed = all.filter(
    ({ service, port }) =>
      (!wantedService || service.metadata.name === wantedService) &&
      (!wantedPort || [String(port.port), port.name].includes(wantedPort)),
  );
  const routed = allowed.filter(({ service, port }) =>
    routes.some(({ ports }) =>
      [port.port, port.name].some((id) =>
        ports?.includes(`${namespaceOf(service)}/${service.metadata.name}:${id}`),
      ),
    ),
  );
  if (routed.length > 0) return routed;
  if (allowed.length === 1) return allowed;

  // Fronting every port would have each scrape of a metrics port wake the app.
  const listed = all
    .map(({ service, port }) => `--service ${service.metadata.name} --port ${port.port}`)
    .join(", or ");
  const fault =
    allowed.length === 0
      ? `the app has no Service port ${quote([wantedService, wantedPort].filter(Boolean).join(":"))}`
      : "no route says which Service port callers use";
  throw new Error(`${fault}; pass ${listed}`);
}

function guessActivity(gateways: readonly string[]): string | undefined {
  if (gateways.length === 0) return undefined;
  return Object.entries(PRESETS).find(([, pattern]) =>
    gateways.every((gateway) => pattern.test(gateway)),
  )?.[0];
}

function routeObjectFor(
  { deployment }: ObservedWorkload,
  { service, port }: Target,
  isOneOfMany: boolean,
  activity: string | undefined,
): HttpScaledObject {
  const { name, namespace } = deployment.metadata;
  return {
    apiVersion: HTTP_SCALED_OBJECTS.apiVersion,
    kind: "HTTPScaledObject",
    metadata: {
      name: isOneOfMany ? `${service.metadata.name}-${port.port}` : name,
      namespace,
      annotations: {
        [FRONT_SERVICE_ANNOTATION]: service.metadata.name,
        ...(activity && { [ACTIVITY_ANNOTATION]: activity }),
        [SKIP_ROUTE_ANNOTATION]: "true",
      },
    },
    spec: { scaleTargetRef: { name, service: service.metadata.name, port: port.port }, scaledownPeriod: 300 },
  };
}

/** Judges an object as a shard would, and gives it parsed. */
function check(object: HttpScaledObject, { service }: Target, { objects }: ObservedWorkload): RouteObject {
  const { route, problem } = parseRoute(object);
  if (!route) throw new Error(problem.message);
  const namesake = objects.find(({ name }) => name === route.name);
  if (namesake)
    throw new Error(`${namesake.kind} ${namesake.name} exists for another workload; rename or delete it`);
  const found = findFrontPort(route, {
    service,
    target: service,
    slices: [],
    family: undefined,
    upstreamTls: false,
  });
  if (found.problem) throw new Error(found.problem.message);
  return route;
}
