import type { RequestHandler } from "../downstream/listener.ts";
import { fieldValue } from "../http/fields.ts";
import type { Downstream, RequestHead } from "../http/message.ts";
import type { Mirroring } from "./mirror/mirroring.ts";
import { locate } from "../../../shared/model/location.ts";
import type { Route } from "../control/route.ts";
import type { Router } from "../control/router.ts";
import { Split } from "../control/split.ts";
import { answer, refusalResponse } from "./answer.ts";
import { ProxyRequest, type ProxyContext } from "./proxy-request.ts";
import { healthyResponse, isHealthCheck } from "./health-check.ts";
import type { Refusal } from "../http/refusals.ts";

const MAX_HOPS = 64;

/** Where every request of the proxy and TLS ports comes in, whatever its protocol. */
export class ProxyHandler implements RequestHandler {
  readonly #context: ProxyContext;
  readonly #router: Router;
  readonly #mirroring: Mirroring;

  constructor(context: ProxyContext, router: Router, mirroring: Mirroring) {
    this.#context = context;
    this.#router = router;
    this.#mirroring = mirroring;
  }

  serve(client: Downstream): void {
    const location = locate(client.request);
    // Before routing, so that a route for any host is neither woken nor kept awake by it.
    if (isHealthCheck(client.request, location)) return answer(client, healthyResponse());
    const found = this.#router.find(location);
    const route = found instanceof Split ? found.pickBackend(Math.random) : found;
    if (route === undefined) return this.#refuse(client, "no_route");
    if (isLooping(client.request)) return this.#refuse(client, "loop", route);
    const tap =
      found instanceof Split ? this.#mirroring.copy(found, route, client.request, location) : undefined;
    new ProxyRequest(this.#context, client, route, location, tap).dispatch();
  }

  onMalformed(status: number): void {
    this.#context.telemetry.onMalformed(status);
  }

  #refuse(client: Downstream, refusal: Refusal, route?: Route): void {
    const response = refusalResponse(refusal, this.#context.settings);
    const record = this.#context.telemetry.begin(client.request, route);
    record.status = response.head.status;
    record.refusal = refusal;
    record.end();
    answer(client, response);
  }
}

/** Each turn of a loop holds two connections, so one request could otherwise take them all. */
function isLooping({ fields }: RequestHead): boolean {
  const chain = fieldValue(fields, "x-forwarded-for") ?? "";
  return chain.length > 2 * MAX_HOPS && chain.split(",").length >= MAX_HOPS;
}
