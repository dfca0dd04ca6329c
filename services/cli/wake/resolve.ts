/** Works out which App a command is for, and which objects carry it. It is pure. */
import { COMMAND_ANNOTATIONS } from "../../../shared/api/command.ts";
import { keyOf, type KubeObject } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { ENVIRONMENTS, type Resource } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { DEFAULT_SCALEDOWN_MS } from "../../../shared/api/scaling.ts";
import { type App, buildApp, serviceKeyOf } from "../../../shared/model/app.ts";
import type { Environment, Step } from "../../../shared/model/environment.ts";
import { routeInForce } from "../../../shared/model/last-valid-spec.ts";
import { buildAll, type BuiltEnvironment, byMember, inForce } from "../cluster/environments.ts";
import type { AppObject } from "../cluster/objects.ts";
import type { NamespaceObjects, Surroundings } from "./observe.ts";

export interface Wanted {
  readonly kinds: readonly Resource[];
  readonly name: string;
}

/** An Environment, or an App that stands alone. */
export interface CommandedApp {
  /** The Environment, or else the route object whose status tells the App's state. */
  readonly object: AppObject;
  /** The objects that get the annotation. */
  readonly carriers: readonly AppObject[];
  /** The App's route objects. A command on any of them counts, so those that are not carriers are cleared. */
  readonly routes: readonly RouteResource[];
  readonly steps: readonly Step[];
  readonly idleMs: number;
  readonly environment?: Environment | undefined;
  /** Set for an App that stands alone, if its spec can be read. */
  readonly app?: App | undefined;
  /** The Environment of a route object that stands alone because that is not in force. */
  readonly inactiveEnvironment?: BuiltEnvironment | undefined;
}

/** Gives undefined if nothing has the name, and throws if unrelated objects do. */
export function resolveApp(
  { kinds, name }: Wanted,
  objects: NamespaceObjects,
  surroundings: Surroundings,
): CommandedApp | undefined {
  const isWanted = (object: KubeObject): boolean =>
    object.metadata.name === name && kinds.some(({ kind }) => kind === object.kind);
  const environments = buildAll(
    objects.environments.map(withoutCommands),
    objects.routes.map(withoutCommands),
  ).map(({ model }, i) => ({ object: objects.environments[i]!, model }));
  const parents = byMember(environments);
  const named = environments.find(({ object }) => isWanted(object));

  const [first, ...others] = [
    ...(named ? [ofEnvironment(named, objects.routes)] : []),
    ...objects.routes.filter(isWanted).flatMap((route) => {
      const parent = parents.get(keyOf(route));
      if (parent && parent === named) return [];
      return parent && inForce(parent, surroundings.shards)
        ? ofEnvironment(parent, objects.routes)
        : { ...standingAlone(route, objects.routes, surroundings), inactiveEnvironment: parent };
    }),
  ];
  if (!first || others.every(({ carriers }) => carriers.some((one) => first.carriers.includes(one))))
    return first;
  const choices = [...objects.environments, ...objects.routes]
    .filter(isWanted)
    .map(({ kind = ENVIRONMENTS.kind }) => `${kind.toLowerCase()}/${name}`);
  throw new Error(`unrelated objects are named ${name}; write ${choices.join(" or ")}`);
}

function ofEnvironment({ object, model }: BuiltEnvironment, routes: readonly RouteResource[]): CommandedApp {
  return {
    object,
    carriers: [object],
    routes: routes.filter((route) => model.members.some(({ key }) => key === keyOf(route))),
    steps: model.steps,
    idleMs: model.idleAfterMs,
    environment: model,
  };
}

function standingAlone(
  named: RouteResource,
  all: readonly RouteResource[],
  { scaledObjects }: Surroundings,
): CommandedApp {
  // A shard serves the objects that it owns, and those that no shard has claimed yet.
  const siblings = all.filter((object) => [ownerOf(named), undefined].includes(ownerOf(object)));
  const routes = siblings.flatMap((object) => {
    const route = routeInForce(withoutCommands(object));
    return route ? { object, route, owned: ownerOf(object) !== undefined } : [];
  });
  const own = routes.find(({ object }) => object === named);
  if (!own)
    return { object: named, carriers: [named], routes: [named], steps: [], idleMs: DEFAULT_SCALEDOWN_MS };

  // A route object without a workload stands for the workload behind its Service.
  const member =
    [own, ...routes].find(
      ({ route }) => route.scaling.workload && serviceKeyOf(route) === serviceKeyOf(own.route),
    ) ?? own;
  const app = buildApp(member, { routes, hpas: [], scaledObjects }, "native");
  const carriers = siblings.filter((object) => app.trafficKeys.includes(keyOf(object)));
  const { key, workload } = app;
  const services = [...new Set(app.routes.map(({ target }) => target.service))];
  return {
    object: member.object,
    carriers,
    routes: carriers,
    steps: workload
      ? services.map((service) => ({ key, field: "", workload, service, replicas: undefined, needs: [] }))
      : [],
    idleMs: app.settings?.scaledownMs ?? DEFAULT_SCALEDOWN_MS,
    app,
  };
}

/** A new command replaces the old ones, so a malformed one among them is no reason to refuse it. */
function withoutCommands<T extends KubeObject>(object: T): T {
  const names: readonly string[] = Object.values(COMMAND_ANNOTATIONS);
  const kept = Object.entries(object.metadata.annotations ?? {}).filter(([name]) => !names.includes(name));
  return { ...object, metadata: { ...object.metadata, annotations: Object.fromEntries(kept) } };
}
