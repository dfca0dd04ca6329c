/** Sorts a route object's matches by whether its HTTPRoutes should carry them. */
import type { Match } from "../../../../../shared/api/match.ts";
import type { Key } from "../../../../../shared/api/meta.ts";
import {
  isAnnotated,
  PARENT_REFS_ANNOTATION,
  SKIP_ROUTE_ANNOTATION,
} from "../../../../../shared/api/names.ts";
import type { RouteObject } from "../../../../../shared/api/route-object.ts";
import type { RouteResource } from "../../../../../shared/api/route-resource.ts";
import type { MatchCandidate } from "../../../../../shared/model/match-index.ts";
import type { Cluster } from "../../../cache/cluster.ts";
import type { ObservedSpec } from "../observed.ts";
import { matchIdsOf } from "./chunks.ts";

interface ObservedMatches extends Pick<ObservedSpec, "won" | "lostUnpublished" | "standby"> {
  /** The winners of the standby matches. A gateway may send their requests by this object's routes. */
  readonly rivals: readonly Key[];
}

export function observeMatches(
  cluster: Cluster,
  resource: RouteResource,
  route: RouteObject,
): ObservedMatches {
  const { view, matches, routes } = cluster;
  const matchIds = new Map<Key, Set<string>>();
  const isPublished = ({ route: { key }, split, match }: MatchCandidate): boolean => {
    if (split) return split.published;
    const winner = view.served(key)?.resource;
    if (!winner || isAnnotated(winner, SKIP_ROUTE_ANNOTATION)) return true;
    const ids = matchIds.get(key) ?? matchIdsOf(routes.childrenOf(winner));
    matchIds.set(key, ids);
    return ids.has(match.id);
  };

  const won: Match[] = [];
  const lostUnpublished: Match[] = [];
  const standby: Match[] = [];
  const rivals = new Set<Key>();
  for (const match of route.matches) {
    const [winner] = matches.candidatesFor(match);
    if (!winner) continue;
    if ((winner.split?.head ?? winner.route).key === route.key) won.push(match);
    else if (!isPublished(winner)) lostUnpublished.push(match);
    else if (canStandBy(cluster, resource, route, winner)) {
      standby.push(match);
      rivals.add(winner.route.key);
    }
  }
  return { won, lostUnpublished, standby, rivals: [...rivals] };
}

/** A second route for a match is harmless only if it is the same tenant's, and leads from the same Gateways to the same proxy. */
function canStandBy(
  { view, matches, splits }: Cluster,
  resource: RouteResource,
  route: RouteObject,
  winner: MatchCandidate,
): boolean {
  const other = view.served(winner.route.key);
  if (!other?.owned || other.route.namespace !== route.namespace) return false;
  if (winner.split || splits.of(route.key) || matches.hiddenBy(route)) return false;
  const [ours, theirs] = [resource, other.resource].map(
    ({ metadata }) => metadata.annotations?.[PARENT_REFS_ANNOTATION],
  );
  return ours === theirs && !isAnnotated(other.resource, SKIP_ROUTE_ANNOTATION);
}
