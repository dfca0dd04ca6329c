import type { Match } from "../../../shared/api/match.ts";
import { createdAt } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import type { Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import { ROUTE_CONFLICT } from "../../../shared/model/match-index.ts";

export interface Taker {
  readonly object: RouteResource;
  readonly match: Match;
  /** False for an object that gets no traffic, whatever it matches. */
  readonly routed: boolean;
}

const NEVER_ROUTED = ["HostNotAllowed", "Superseded", "Unclaimed"];

/** The route objects that match a request, the one that gets it first. Those that are not routed come last. */
export function takersOf(objects: readonly RouteResource[], location: Location): Taker[] {
  const takers = objects.flatMap((object): Taker[] => {
    const matches = parseRoute(object).route?.matches ?? [];
    const match = best(
      matches.map((own) => ({ match: own, object })),
      location,
    )?.match;
    const routed = ownerOf(object) !== undefined && !NEVER_ROUTED.includes(reasonOf(object));
    return match ? [{ object, match, routed }] : [];
  });
  // Of equal matches the table keeps the last, so the rightful one goes in last.
  const loses = ({ object }: Taker): number => Number(reasonOf(object) === ROUTE_CONFLICT);
  takers.sort((a, b) => createdAt(b.object) - createdAt(a.object) || loses(b) - loses(a));

  const winner =
    best(
      takers.filter(({ routed }) => routed),
      location,
    ) ?? best(takers, location);
  const others = takers
    .filter((taker) => taker !== winner)
    .sort((a, b) => Number(b.routed) - Number(a.routed));
  return winner ? [winner, ...others] : [];
}

function best<MatchCandidate extends Omit<Taker, "routed">>(
  bids: readonly MatchCandidate[],
  location: Location,
): MatchCandidate | undefined {
  const table = new MatchTable<MatchCandidate>();
  for (const bid of bids) table.set(bid.match, bid, createdAt(bid.object));
  return table.find(location);
}

function reasonOf({ status }: RouteResource): string {
  return findCondition(status?.conditions, "Ready")?.reason ?? "";
}
