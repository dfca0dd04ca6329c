import type { Match } from "../../../shared/api/match.ts";
import { createdAt } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { readRecord, routeInForce } from "../../../shared/model/last-valid-spec.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import { ROUTE_CONFLICT } from "../../../shared/model/match-index.ts";

export interface RequestMatch {
  readonly object: RouteResource;
  readonly match: Match;
  /** False for an object that gets no traffic, whatever it matches. */
  readonly routed: boolean;
}

const NEVER_ROUTED = ["Superseded", "Unclaimed"];

/** Finds the route objects that match a request. The one that gets it comes first, and those that are not routed last. */
export function matchRequest(objects: readonly RouteResource[], location: Location): RequestMatch[] {
  const found = objects.flatMap((object) => {
    const neverAllowed = reasonOf(object) === "HostNotAllowed" && !readRecord(object);
    const routed = ownerOf(object) !== undefined && !neverAllowed && !NEVER_ROUTED.includes(reasonOf(object));
    const candidates = (routeInForce(object)?.matches ?? []).map((match) => ({ object, match, routed }));
    return best(candidates, location) ?? [];
  });
  // Of equal matches the table keeps the last, so the oldest object without a conflict is added last.
  const inConflict = ({ object }: RequestMatch): number => Number(reasonOf(object) === ROUTE_CONFLICT);
  found.sort((a, b) => createdAt(b.object) - createdAt(a.object) || inConflict(b) - inConflict(a));

  const routed = found.filter((candidate) => candidate.routed);
  const winner = best(routed, location) ?? best(found, location);
  return winner ? [...new Set([winner, ...routed, ...found])] : [];
}

function best(candidates: readonly RequestMatch[], location: Location): RequestMatch | undefined {
  const table = new MatchTable<RequestMatch>();
  for (const candidate of candidates) table.set(candidate.match, candidate, createdAt(candidate.object));
  return table.find(location);
}

function reasonOf({ status }: RouteResource): string {
  return findCondition(status?.conditions, "Ready")?.reason ?? "";
}
