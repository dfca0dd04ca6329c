/** Which of a route object's HTTPRoutes to write and delete, and when traffic may move to this shard. */
import type { HttpRoute } from "../../../../../shared/api/http-route.ts";
import type { Match } from "../../../../../shared/api/match.ts";
import type { Problem } from "../../../../../shared/api/meta.ts";
import {
  isAnnotated,
  ownerOf,
  servingShards,
  SKIP_ROUTE_ANNOTATION,
  SPLIT_MIRROR_ANNOTATION,
  SPLIT_READY_ANNOTATION,
} from "../../../../../shared/api/names.ts";
import { HTTP_ROUTES, ROUTE_RESOURCES } from "../../../../../shared/api/resources.ts";
import type { RouteObject } from "../../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../../shared/api/route-resource.ts";
import { readyMark } from "../../../../../shared/model/splits.ts";
import { hasGateway } from "../../../cache/cluster.ts";
import { hasSpecOf } from "../../../compare.ts";
import { confirmGrant, ensureGrant } from "../../grant/plan.ts";
import { Refusal, type Action } from "../../reconciler.ts";
import { patchMetadata } from "../metadata.ts";
import type { ObservedRoute, ObservedSpec } from "../observed.ts";
import { matchIdsOf } from "./chunks.ts";
import { derivedName, desiredRoutes } from "./desired.ts";
import { describeWithheld, sharesHost } from "./direct.ts";

export interface HttpRoutesPlan {
  /**
   * `Current`: after the actions, the routes are as they should be. `Waiting`: an interceptor does not know the object yet.
   * `Blocked`: no valid spec is known or a write was refused. In the last two, traffic goes where it went before.
   */
  readonly state: "Current" | "Waiting" | "Blocked";
  readonly actions: readonly Action[];
  readonly problem?: Problem;
  /** Why some matches get no route. Unlike `problem`, it ends with an event. */
  readonly withheld?: Problem | undefined;
  /** The routes whose spec stays as it is, so that what the gateway said of them still holds. */
  readonly unchanged?: readonly HttpRoute[];
}

/** A gateway learns of a ReferenceGrant and of a route by separate watches, so the grant gets a head start. */
const GRANT_HEAD_START_MS = 500;

export function planHttpRoutes(observed: ObservedRoute, refusals: readonly Refusal[]): HttpRoutesPlan {
  const { facts, spec, grant, specProblem } = observed;
  const own = refusals.filter(
    ({ resource }) => resource && [HTTP_ROUTES, grant?.resource].includes(resource),
  );
  const refusal = own.find((each, i) => i > 0 || !isTakenByNamesake(observed, each));
  if (refusal) return { state: "Blocked", actions: [], problem: refusal.problem };
  if (!spec) {
    // The routes stay as they are, unless they may carry a host that the shard no longer allows.
    return specProblem?.reason === "HostNotAllowed"
      ? { state: "Current", actions: deleteHttpRoutes(observed) }
      : { state: "Blocked", actions: [] };
  }

  const actions = ensureGrant(grant);
  const grantIsKnown = actions.length === 0 && observed.handover.elapsedMs >= GRANT_HEAD_START_MS;
  const canTakeTraffic = grantIsKnown && interceptorsKnow(observed, spec);
  if (grant && (spec.splitId !== undefined || getsRoutes(observed))) actions.push(...confirmGrant(grant));

  const annotations = splitMarksToWrite(observed);
  if (annotations) {
    if (spec.splitId !== undefined && !canTakeTraffic) return { state: "Waiting", actions };
    actions.push(patchMetadata(facts.resource, { annotations }));
  }
  try {
    const { matches, withheld } = matchesFor(observed, spec);
    const desired = routesFor(observed, spec, matches, own.length > 0);
    const hasTraffic = isRoutedElsewhere(observed) || joinsNamesake(observed, spec, own.length > 0);
    if (desired.length > 0 && hasTraffic && !canTakeTraffic) return { state: "Waiting", actions };
    return { ...replaceRoutes(observed, desired, actions), withheld };
  } catch (error) {
    if (error instanceof Refusal) return { state: "Blocked", actions, problem: error.problem };
    throw error;
  }
}

export function deleteHttpRoutes({ httpRoutes, precondition }: ObservedRoute, routes = httpRoutes): Action[] {
  return routes.map((object) => ({ type: "delete", resource: HTTP_ROUTES, object, precondition }));
}

/** Whether the plan would bring traffic to this shard that goes elsewhere now, and so needs the interceptors' answers. */
export function movesTraffic(observed: ObservedRoute): boolean {
  const joinsSplit = observed.spec?.splitId !== undefined && splitMarksToWrite(observed) !== undefined;
  // An object that has no route after its claim may be waiting beside a namesake.
  const awaitsRoute = observed.facts.owned && observed.httpRoutes.length === 0;
  return (
    joinsSplit ||
    (observed.spec !== undefined && getsRoutes(observed) && (awaitsRoute || isRoutedElsewhere(observed)))
  );
}

/** Writes the routes that the object should have before it deletes the others, so that no match is ever without one. */
function replaceRoutes(
  observed: ObservedRoute,
  desired: readonly HttpRoute[],
  before: readonly Action[],
): HttpRoutesPlan {
  const { httpRoutes, precondition } = observed;
  const writes = desired.map((object) => {
    const live = httpRoutes.find(({ metadata }) => metadata.name === object.metadata.name);
    return { type: "apply", resource: HTTP_ROUTES, object, live, precondition } as const;
  });
  const obsolete = httpRoutes.filter((route) => !writes.some(({ live }) => live === route));
  return {
    state: "Current",
    actions: [...before, ...writes, ...deleteHttpRoutes(observed, obsolete)],
    unchanged: writes.flatMap(({ live, object }) => (live && hasSpecOf(live, object) ? [live] : [])),
  };
}

function matchesFor(observed: ObservedRoute, spec: ObservedSpec): { matches: Match[]; withheld?: Problem } {
  if (!getsRoutes(observed)) return { matches: [] };
  const { won, standby, lostUnpublished, directRoutes } = spec;
  const carried = matchIdsOf(lostUnpublished.length + directRoutes.length > 0 ? observed.httpRoutes : []);
  // The object keeps a match that it has lost until the winner has a route for it.
  const wanted = [...won, ...standby, ...lostUnpublished.filter(({ id }) => carried.has(id))];
  // A match that is published already stays, because it may be in use.
  const added = wanted.filter(({ id }) => !carried.has(id));
  const inTheWay = directRoutes.filter((route) => added.some((match) => sharesHost(route, match)));
  if (inTheWay.length === 0) return { matches: wanted };
  return {
    matches: wanted.filter(
      (match) => carried.has(match.id) || !inTheWay.some((route) => sharesHost(route, match)),
    ),
    withheld: describeWithheld(spec.route, inTheWay),
  };
}

function routesFor(
  observed: ObservedRoute,
  spec: ObservedSpec,
  matches: readonly Match[],
  nameIsTaken: boolean,
): HttpRoute[] {
  if (!getsRoutes(observed)) return [];
  const { config, httpRoutes, facts } = observed;
  // An InterceptorRoute writes its route before the HTTPScaledObject of its name deletes its own, so it needs another name.
  const [plain, derived] = [spec.route.name, derivedName(facts.resource)];
  const has = (name: string): boolean => httpRoutes.some(({ metadata }) => metadata.name === name);
  const name = nameIsTaken || (!has(plain) && (has(derived) || spec.supersedes)) ? derived : plain;
  return desiredRoutes(config, { ...spec, parent: facts.resource, name, matches });
}

/** A route object of the other kind may have the same name. If it is another shard's, only the refusal tells of it. */
function isTakenByNamesake({ facts: { resource } }: ObservedRoute, { nameTakenBy: other }: Refusal): boolean {
  const isRouteObject = ROUTE_RESOURCES.some(({ kind }) => kind === other?.kind);
  return isRouteObject && other?.kind !== resource.kind && other?.name === resource.metadata.name;
}

export function wantsHttpRoutes(resource: RouteResource, route: RouteObject | undefined): boolean {
  return !isAnnotated(resource, SKIP_ROUTE_ANNOTATION) && route?.matches.length !== 0;
}

function getsRoutes({ config, facts, route }: ObservedRoute): boolean {
  return hasGateway(config) && wantsHttpRoutes(facts.resource, route);
}

/** Whether the object's first route may take requests from another shard's object of the same name. */
function joinsNamesake({ httpRoutes }: ObservedRoute, spec: ObservedSpec, nameIsTaken: boolean): boolean {
  return httpRoutes.length === 0 && (nameIsTaken || spec.supersedes) && !spec.ownsNamesake;
}

function isRoutedElsewhere({ httpRoutes, facts: { resource, shard } }: ObservedRoute): boolean {
  const shards = httpRoutes.length > 0 ? httpRoutes.map(ownerOf) : servingShards(resource);
  return shards.some((name) => name !== shard);
}

/** The annotations by which a split's member tells the first backend's owner what this shard can take. Undefined if they are right. */
function splitMarksToWrite({ spec, facts }: ObservedRoute): Record<string, string | null> | undefined {
  const { annotations = {} } = facts.resource.metadata;
  const changes = Object.entries({
    [SPLIT_READY_ANNOTATION]: spec?.splitId ? readyMark(facts.shard, spec.splitId) : null,
    [SPLIT_MIRROR_ANNOTATION]: spec?.isMirror ? "true" : null,
  }).filter(([name, value]) => value !== (annotations[name] ?? null));
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}

function interceptorsKnow(
  { interceptors }: ObservedRoute,
  { route, splitId, isMirror }: ObservedSpec,
): boolean {
  const answers = interceptors.filter(({ ready }) => ready);
  return (
    answers.length > 0 &&
    answers.every(
      ({ report }) =>
        typeof report === "object" &&
        report.uid === route.uid &&
        report.generation >= route.generation &&
        (splitId === undefined || report.split === splitId) &&
        (isMirror || !report.mirror),
    )
  );
}
