import { isIP } from "node:net";
import { locate, type Location } from "../../../shared/model/location.ts";
import type { Destination } from "../control/destination.ts";
import { Route } from "../control/route.ts";
import type { RouteFinder } from "../control/router.ts";
import { Split } from "../control/split.ts";
import { fieldValue } from "../http/fields.ts";
import type { Downstream, Handler, RequestHead } from "../http/message.ts";
import { type Refusal, refusalResponse } from "../http/refusals.ts";
import { sendLocalReply, textResponse } from "../http/responses.ts";
import { RequestInfo } from "../telemetry/telemetry.ts";
import type { Mirroring } from "./mirror/mirroring.ts";
import { type ProxyContext, ProxyRequest } from "./proxy-request.ts";
import { parseVia } from "./relay-field.ts";

const MAX_HOPS = 64;

/** Returns the handler of the proxy, TLS and front ports, which finds each request's route and dispatches it. */
export function proxyHandler(context: ProxyContext, router: RouteFinder, mirroring: Mirroring): Handler {
  return (client) => {
    const { request } = client;
    const location = locate(request);
    // Health checks are answered before routing, so that they never wake a route that matches any host.
    if (isHealthCheck(request, location)) return sendLocalReply(client, textResponse(200, "ok"));
    const found = router.find(location);
    const route = router.pick(found, location, request.remote.secure);
    if (route === undefined) return refuse(context, client, "no_route");
    const via = parseVia(request.fields);
    if (via !== undefined && via.namespace !== route.object.namespace)
      return refuse(context, client, "misdirected");
    if (isLooping(request)) return refuse(context, client, "loop", route);
    const mirrored = found instanceof Split && route instanceof Route;
    const tap = mirrored ? mirroring.copy(found, route, request, location) : undefined;
    new ProxyRequest(context, client, route, location, tap, via).start();
  };
}

function refuse(context: ProxyContext, client: Downstream, refusal: Refusal, route?: Destination): void {
  const reply = refusalResponse(refusal, context.settings);
  const info = new RequestInfo(context.telemetry, client.request, route?.object.key, route?.stats);
  info.status = reply.head.status;
  info.refusal = refusal;
  info.end();
  // The scalers ignore the request, but the route report shows that traffic still comes here.
  route?.load.arrive(true);
  route?.load.finish(true);
  sendLocalReply(client, reply);
}

/**
 * Google Cloud's load balancers send traffic only to pods that answer `GET /` on the serving port with 200. Their probe
 * goes straight to the pod's address, so one that names a host or has passed a gateway is meant for an app.
 */
function isHealthCheck({ method, target, fields }: RequestHead, { host }: Location): boolean {
  return (
    target === "/" &&
    method === "GET" &&
    fieldValue(fields, "user-agent")?.startsWith("GoogleHC/") === true &&
    fieldValue(fields, "x-forwarded-for") === undefined &&
    isIP(host.replace(/^\[(.*)\]$/, "$1")) !== 0
  );
}

/** Each hop of a forwarding loop keeps two connections open, so one looping request could use them all up. */
function isLooping({ fields }: RequestHead): boolean {
  const chain = fieldValue(fields, "x-forwarded-for") ?? "";
  return chain.length > 2 * MAX_HOPS && chain.split(",").length >= MAX_HOPS;
}
