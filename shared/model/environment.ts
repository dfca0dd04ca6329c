/**
 * An Environment joins several workloads and route objects into one App. Every service and the CLI get theirs from
 * `buildEnvironments`, so they agree on what belongs to each, and on which of two rivals is refused.
 */
import type { Command } from "../api/command.ts";
import type { EnvironmentResource, EnvironmentStatus } from "../api/environment.ts";
import { frontOf } from "../api/front.ts";
import { createdAt, type Key, keyOf, namespaceOf, type Problem } from "../api/meta.ts";
import { type ListedWorkload, type ParsedEnvironment, parseEnvironment } from "../api/parse-environment.ts";
import { type RouteResource, serviceNameOf } from "../api/route-resource.ts";
import { DEFAULT_SCALEDOWN_MS, parseScaling, type Scaling } from "../api/scaling.ts";
import type { WeeklySchedule } from "../api/schedule.ts";
import { quote, SpecError } from "../api/spec-error.ts";
import { workloadKey } from "../kube/autoscalers.ts";
import type { Workload } from "../kube/scale.ts";

/** One workload of an Environment. */
export interface Step {
  /** The workload's key. */
  readonly key: string;
  /** The field that lists the workload, or else the one that lists its route object. */
  readonly field: string;
  readonly workload: Workload;
  /** The name of the Service that shows whether it is ready. Without one, it is not waited for. */
  readonly service: string | undefined;
  readonly replicas: number | undefined;
  /** The keys of the steps that must be ready before this one starts, and of those that they need in turn. */
  readonly needs: readonly string[];
}

/** A route object of an Environment: one that it lists, or one that leads to one of its workloads. */
export interface Member {
  readonly key: Key;
  /** The key of the step that it leads to, if it names one or its Service is one's. */
  readonly step: string | undefined;
  /** The keys of the steps that must be ready before it gets requests, apart from its own. */
  readonly needs: readonly string[];
}

/** What an Environment's spec and annotations, and those of its route objects, add up to. It has no status. */
export interface Environment {
  readonly key: Key;
  readonly namespace: string;
  readonly name: string;
  /** Each comes after those that it needs. */
  readonly steps: readonly Step[];
  readonly members: readonly Member[];
  readonly idleAfterMs: number;
  readonly schedule: WeeklySchedule | undefined;
  /** Its own and its members'. */
  readonly commands: readonly Command[];
  /** The key of an object that has a pause annotation: the Environment, or a member. */
  readonly pausedBy: Key | undefined;
  readonly allowDirectRoutes: boolean;
  /** Whether the requests of some member are seen. Those then stand for the use of the others too. */
  readonly seesTraffic: boolean;
  /** The Service by whose name a pool places it. It is its first route object's, which thus stays where it was. */
  readonly poolService: string;
  /** Why it is refused. Its workloads are then woken, and its members are scaled as if they stood alone. */
  readonly problem: Problem | undefined;
}

/** What Environments need to know of a route object. */
export interface RouteFacts {
  readonly key: Key;
  readonly name: string;
  readonly service: string;
  readonly scaling: Scaling;
  /** False if it fronts its own Service with no activity query, so that its requests go unseen while the app is up. */
  readonly isSeen: boolean;
}

export function routeFactsOf(resource: RouteResource): RouteFacts {
  const { name } = resource.metadata;
  const [service, front] = [serviceNameOf(resource), frontOf(resource)];
  const isSeen = front.service !== service || front.activity !== undefined;
  return { key: keyOf(resource), name, service, scaling: parseScaling(resource), isSeen };
}

/** Builds the Environments of one namespace. Where two want the same workload or route object, the older has it. */
export function buildEnvironments(
  resources: readonly EnvironmentResource[],
  routes: readonly RouteFacts[],
  parse: (resource: EnvironmentResource) => ParsedEnvironment = parseEnvironment,
): Environment[] {
  const sortedRoutes = routes.toSorted((a, b) => (a.key < b.key ? -1 : 1));
  const taken = new Map<string, string>();
  return resources
    .toSorted((a, b) => createdAt(a) - createdAt(b) || (keyOf(a) < keyOf(b) ? -1 : 1))
    .map((resource) => {
      const environment = buildEnvironment(resource, parse(resource), sortedRoutes, taken);
      for (const { key } of [...environment.steps, ...environment.members]) taken.set(key, environment.name);
      return environment;
    });
}

/** Builds the Environments of any number of namespaces, from the objects as the API server gives them. */
export function environmentsOf(
  resources: readonly EnvironmentResource[],
  routes: readonly RouteResource[],
): Environment[] {
  const routesIn = Map.groupBy(routes, namespaceOf);
  return [...Map.groupBy(resources, namespaceOf)].flatMap(([namespace, group]) =>
    buildEnvironments(group, routesIn.get(namespace)?.map(routeFactsOf) ?? []),
  );
}

/** Whether the status shows that workloads may be at zero because the Environment put them to sleep. */
export function mayHaveSleepers({ state, savedReplicas = [] }: EnvironmentStatus = {}): boolean {
  return savedReplicas.length > 0 || (state !== undefined && state !== "Awake");
}

/** How far a step of a wake-up has come. `Unwatched` is a started workload that has no Service. */
export type StepState = "Waiting" | "Starting" | "Ready" | "Unwatched";

/** `isReady` tells whether a Service of the Environment's namespace has a ready pod. */
export function stepState(
  { steps }: Pick<Environment, "steps">,
  { service, needs }: Step,
  isReady: (service: string) => boolean,
): StepState {
  if (service !== undefined && isReady(service)) return "Ready";
  if (steps.some((other) => needs.includes(other.key) && !isReady(other.service ?? ""))) return "Waiting";
  return service === undefined ? "Unwatched" : "Starting";
}

/** `taken` gives, for each workload and route object of an older Environment, that one's name. */
function buildEnvironment(
  resource: EnvironmentResource,
  parsed: ParsedEnvironment,
  routes: readonly RouteFacts[],
  taken: ReadonlyMap<string, string>,
): Environment {
  const { name } = resource.metadata;
  const [key, namespace] = [keyOf(resource), namespaceOf(resource)];
  const listed = parsed.routes.flatMap((routeName, i) =>
    routes
      .filter((route) => route.name === routeName)
      .map((route) => ({ ...route, field: `spec.routes[${i}]` })),
  );
  const wanted = stepsOf(namespace, parsed.workloads, listed);
  const rivalry = findRivalry(wanted, listed, taken);
  const steps = rivalry ? [] : wanted;

  const stepOf = ({ scaling: { workload }, service }: RouteFacts): Step | undefined =>
    steps.find((step) =>
      workload ? step.key === workloadKey(namespace, workload) : step.service === service,
    );
  const isMember = (route: RouteFacts): boolean =>
    parsed.routes.includes(route.name) || (stepOf(route) !== undefined && !taken.has(route.key));
  const members = rivalry ? [] : routes.filter(isMember);
  const periods = members.map(({ scaling }) => scaling.scaledownMs);
  return {
    key,
    namespace,
    name,
    steps,
    members: members.map((route) => ({
      key: route.key,
      step: stepOf(route)?.key,
      needs: stepOf(route)?.needs ?? watchedKeys(steps),
    })),
    idleAfterMs: parsed.idleAfterMs ?? (periods.length > 0 ? Math.max(...periods) : DEFAULT_SCALEDOWN_MS),
    schedule: parsed.schedule,
    commands: [...parsed.commands, ...members.flatMap(({ scaling }) => scaling.commands)],
    pausedBy: parsed.paused ? key : members.find(({ scaling }) => scaling.pause)?.key,
    allowDirectRoutes: parsed.allowDirectRoutes,
    seesTraffic: members.some(({ isSeen }) => isSeen),
    poolService: listed[0]?.service ?? name,
    problem: parsed.problem ?? rivalry ?? findUnknownRoute(parsed.routes, routes),
  };
}

type ListedRoute = RouteFacts & { readonly field: string };

/** A listed route object's workload need not be listed itself. It then starts after all that can be waited for. */
function stepsOf(
  namespace: string,
  workloads: readonly ListedWorkload[],
  routes: readonly ListedRoute[],
): Step[] {
  const steps: Step[] = [];
  const add = (
    { field, workload, service, replicas }: Omit<ListedWorkload, "after">,
    needs: string[],
  ): void => {
    const key = workloadKey(namespace, workload);
    if (steps.some((step) => step.key === key)) return;
    steps.push({ key, field, workload: { ...workload, namespace }, service, replicas, needs });
  };
  for (const entry of workloads) {
    const direct = steps.filter(({ workload }) => entry.after.includes(workload.name));
    add(entry, [...new Set(direct.flatMap(({ key, needs }) => [...needs, key]))]);
  }
  const all = watchedKeys(steps);
  for (const { field, service, scaling } of routes)
    if (scaling.workload) add({ field, workload: scaling.workload, service, replicas: undefined }, all);
  return steps;
}

function watchedKeys(steps: readonly Step[]): string[] {
  return steps.filter(({ service }) => service !== undefined).map(({ key }) => key);
}

function findRivalry(
  steps: readonly Step[],
  routes: readonly ListedRoute[],
  taken: ReadonlyMap<string, string>,
): Problem | undefined {
  const contested = [...steps, ...routes].find(({ key }) => taken.has(key));
  if (!contested) return undefined;
  const what =
    "workload" in contested
      ? `${contested.workload.kind} ${contested.workload.name}`
      : `route object ${contested.name}`;
  const remedy = `${what} belongs to the older Environment ${taken.get(contested.key)}; remove it from one of the two`;
  return { reason: "Conflict", message: `${contested.field}: ${remedy}` };
}

function findUnknownRoute(names: readonly string[], routes: readonly RouteFacts[]): Problem | undefined {
  const i = names.findIndex((name) => !routes.some((route) => route.name === name));
  if (i < 0) return undefined;
  const remedy = `there is no HTTPScaledObject or InterceptorRoute ${quote(names[i]!)} in this namespace; create it, or correct the name`;
  return new SpecError(`spec.routes[${i}]`, remedy).problem;
}
