import { ANY_HOST } from "../../../../../shared/api/host.ts";
import type { HttpRoute, HttpRouteMatch } from "../../../../../shared/api/http-route.ts";
import { makeMatch, type HeaderMatch, type Match } from "../../../../../shared/api/match.ts";

/** The matches of one HTTPRoute. A gateway combines each hostname with each match of each rule. */
export interface Chunk {
  /** Empty for any host. */
  readonly hostnames: string[];
  readonly rules: HttpRouteMatch[][];
}

export interface ChunkOptions {
  readonly matchesPerRule: number;
  /** How often each match will appear in its HTTPRoute. */
  readonly copies: number;
}

/** The Gateway API's limits. */
const HOSTNAMES_PER_ROUTE = 16;
const MATCHES_PER_ROUTE = 128;
/** Well within etcd's 1.5 MiB for an object. */
const BYTES_PER_ROUTE = 256 * 1024;

/** The API has no match for a header's presence, nor for an empty value. */
const ANY_VALUE = ".*";
const EMPTY_VALUE = "^$";

/** Packs matches into HTTPRoutes that take exactly their requests. The result does not depend on their order. */
export function toChunks(matches: readonly Match[], { matchesPerRule, copies }: ChunkOptions): Chunk[] {
  const byHost = Map.groupBy(
    matches.toSorted((a, b) => (a.id < b.id ? -1 : 1)),
    ({ host }) => host,
  );
  const hosts = [...byHost].map(([host, own]) => ({ host, routeMatches: own.map(toRouteMatch) }));
  const alike = Map.groupBy(hosts, ({ host, routeMatches }) =>
    JSON.stringify([host === ANY_HOST, routeMatches]),
  );

  return [...alike.values()].flatMap((group) =>
    slices(group, HOSTNAMES_PER_ROUTE).flatMap((members) =>
      routeFulls(members[0]?.routeMatches ?? [], copies).map((routeMatches) => ({
        hostnames: members.map(({ host }) => host).filter((host) => host !== ANY_HOST),
        rules: slices(routeMatches, matchesPerRule),
      })),
    ),
  );
}

/** The ids of the matches that some HTTPRoutes carry. */
export function matchIdsOf(routes: readonly Pick<HttpRoute, "spec">[]): Set<string> {
  const ids = new Set<string>();
  for (const { spec } of routes) {
    for (const { path, headers = [] } of spec.rules?.flatMap((rule) => rule.matches ?? []) ?? []) {
      for (const host of spec.hostnames?.length ? spec.hostnames : [ANY_HOST]) {
        ids.add(makeMatch(host, path?.value ?? "/", headers.map(fromRouteHeader)).id);
      }
    }
  }
  return ids;
}

function toRouteMatch({ path, headers }: Match): HttpRouteMatch {
  return {
    path: { type: "PathPrefix", value: path },
    headers: headers.map(({ name, value }) =>
      value
        ? { type: "Exact", name, value }
        : { type: "RegularExpression", name, value: value === undefined ? ANY_VALUE : EMPTY_VALUE },
    ),
  };
}

function fromRouteHeader({ type, name, value }: { type: string; name: string; value: string }): HeaderMatch {
  if (type === "Exact") return { name, value };
  return value === ANY_VALUE ? { name } : { name, value: "" };
}

function routeFulls(matches: readonly HttpRouteMatch[], copies: number): HttpRouteMatch[][] {
  const largest = Math.max(...matches.map((match) => JSON.stringify(match).length));
  const room = Math.min(MATCHES_PER_ROUTE, BYTES_PER_ROUTE / largest);
  return slices(matches, Math.max(1, Math.floor(room / copies)));
}

function slices<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) =>
    items.slice(i * size, (i + 1) * size),
  );
}
