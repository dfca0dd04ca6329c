/** The rules of a generated HTTPRoute: where requests go, over which protocol, and for how long. */
import type {
  BackendRef,
  HttpRouteMatch,
  HttpRouteRule,
  HttpRouteTimeouts,
} from "../../../../../shared/api/http-route.ts";
import { MATCH_LIMITS } from "../../../../../shared/api/match.ts";
import { MIRROR_PORT, PROXY_PORT } from "../../../../../shared/api/names.ts";
import { setsTimeout } from "../../../../../shared/config/gateway.ts";
import type { Config } from "../../../../../shared/config/schema.ts";
import type { Peer } from "../../../../../shared/model/peer.ts";
import type { AppNeeds } from "./app-needs.ts";
import type { Chunk } from "./chunks.ts";
import type { Forwarding } from "./forwarding.ts";

type Gateway = Config["gateway"];

/** The gateway waits this much longer than the interceptor, whose 504 says what went wrong and is counted. */
const TIMEOUT_MARGIN_SECONDS = 5;
/** Every WebSocket handshake has it. `Upgrade: websocket` would not do, since clients write that in any letter case. */
const WEBSOCKET_HEADER = { type: "Exact", name: "sec-websocket-version", value: "13" };

export function usesH2c({ supports }: Gateway, { backends }: Forwarding, { http2 }: AppNeeds): boolean {
  return supports.h2c && http2 && backends.some(({ shard }) => shard.h2cPort !== undefined);
}

/**
 * One rule for each group of matches, or two if they go to the h2c port. Gateways cannot send a WebSocket there, so the second
 * rule takes the same requests to the HTTP/1.1 port if they ask for one. A match that cannot have such a
 * second form stays on the HTTP/1.1 port.
 */
export function rulesFor(
  gateway: Gateway,
  forwarding: Forwarding,
  needs: AppNeeds,
  { hostnames, rules }: Chunk,
): HttpRouteRule[] {
  const filters = [
    ...gateway.routeTemplate.filters,
    ...forwarding.mirrors.map(({ shard, percent }) => ({
      type: "RequestMirror",
      requestMirror: { backendRef: proxyOf(shard, MIRROR_PORT), percent },
    })),
  ];
  const rule = (ruleMatches: HttpRouteMatch[], portOf: (shard: Peer) => number): HttpRouteRule => ({
    matches: ruleMatches,
    backendRefs: forwarding.backends.map(({ shard, weight }) => ({
      ...proxyOf(shard, portOf(shard)),
      weight,
    })),
    filters: filters.length > 0 ? filters : undefined,
    timeouts: timeoutsFor(gateway, needs),
  });
  const http1Rule = (matches: HttpRouteMatch[]): HttpRouteRule => rule(matches, () => PROXY_PORT);
  const h2cRule = (matches: HttpRouteMatch[]): HttpRouteRule =>
    rule(matches, ({ h2cPort }) => h2cPort ?? PROXY_PORT);
  // Traefik ranks a header above an exact host, so a wildcard's WebSocket rule would take other apps' WebSockets.
  const exactHosts = hostnames.length > 0 && !hostnames.some((host) => host.startsWith("*"));
  const canRank = exactHosts || gateway.supports.hostPrecedence;
  if (!usesH2c(gateway, forwarding, needs) || !canRank) return rules.map(http1Rule);

  const both = rules.flatMap((matches) => [
    h2cRule(matches.filter(canNarrow)),
    http1Rule(matches.map((match) => (canNarrow(match) ? narrowToWebSockets(match) : match))),
  ]);
  // A rule without matches would take every request.
  return both.filter(({ matches }) => matches?.length);
}

/** False for a match that is about upgrades already, or has no room for another header. */
function canNarrow({ headers = [] }: HttpRouteMatch): boolean {
  const isUpgrade = headers.some(({ name }) =>
    ["upgrade", WEBSOCKET_HEADER.name].includes(name.toLowerCase()),
  );
  return !isUpgrade && headers.length < MATCH_LIMITS.headers;
}

function narrowToWebSockets(match: HttpRouteMatch): HttpRouteMatch {
  return { ...match, headers: [...(match.headers ?? []), WEBSOCKET_HEADER] };
}

/** A rule without timeouts gets the gateway's default, which in Envoy is 15 s for a whole response. `0s` is no limit. */
function timeoutsFor(
  { routeTemplate: { timeouts }, supports }: Gateway,
  { requestTimeoutMs }: AppNeeds,
): HttpRouteTimeouts | undefined {
  if (setsTimeout(timeouts)) return timeouts;
  if (!supports.timeouts) return undefined;
  if (requestTimeoutMs === Infinity) return { request: "0s" };
  return { request: formatDuration(Math.ceil(requestTimeoutMs / 1000) + TIMEOUT_MARGIN_SECONDS) };
}

/** The Gateway API allows five digits for each unit, which are too few for two days in seconds. */
function formatDuration(seconds: number): string {
  const amounts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(amounts)
    .map(([unit, amount]) => (amount > 0 ? `${amount}${unit}` : ""))
    .join("");
}

function proxyOf({ proxy }: Peer, port: number): BackendRef {
  return { group: "", kind: "Service", namespace: proxy.namespace, name: proxy.service, port };
}
