import { locate, type Location } from "../../../../shared/model/location.ts";
import type { Route } from "../../control/route.ts";
import type { Router } from "../../control/router.ts";
import { Split } from "../../control/split.ts";
import { fieldValue } from "../../http/fields.ts";
import { type Downstream, NO_FIELDS, type RequestHead } from "../../http/message.ts";
import { refusalResponse } from "../../http/refusals.ts";
import { withHost } from "../../http/request-head.ts";
import { CONTINUE, sendLocalReply, textResponse } from "../../http/responses.ts";
import { fieldsBytes, requestBytes } from "../../memory/sizes.ts";
import type { Dialer } from "../../upstream/dialer.ts";
import { Endpoint } from "../../upstream/endpoint.ts";
import { dispatch } from "../dispatch.ts";
import { ProxyRequest, type ProxyContext } from "../proxy-request.ts";
import type { BodyTap } from "../request-body.ts";
import { ByteBudget, MirrorBuffer } from "./buffer.ts";
import { Copy, type WholeRequest } from "./copy.ts";

/** The memory of a copy's objects and connection, beyond its head and body. */
const COPY_OVERHEAD = 16 * 1024;
/** Envoy appends this to the host of a mirrored request. */
const SHADOW_SUFFIX = /-shadow(?=(:\d*)?$)/;

/** A mirror of this shard, or the host of a peer's proxy Service. */
type Mirror = Route | string;

/**
 * Copies requests to mirrors. A copy is sent only after the real request's body has passed, in a later iteration of the
 * event loop, and is dropped if it would exceed a limit. `serve` is the handler of the mirror port.
 */
export class Mirroring {
  readonly copies = { delivered: 0, failed: 0, dropped: 0 };
  readonly #context: ProxyContext;
  readonly #router: Router;
  readonly #dialer: Dialer;
  readonly #port: number;
  readonly #budget: ByteBudget;
  readonly #unfinished = new Map<Mirror, number>();
  /** The endpoint of each peer that was ever sent a copy. An unused one has no connection and no timer. */
  readonly #peers = new Map<string, Endpoint>();

  /** `port` is the port on which peers accept copies. */
  constructor(context: ProxyContext, router: Router, dialer: Dialer, port: number) {
    this.#context = { ...context, holdLimits: undefined, router: undefined };
    this.#router = router;
    this.#dialer = dialer;
    this.#port = port;
    this.#budget = new ByteBudget(context.settings.mirroring.maxTotalBytes);
  }

  /** Copies a real request of a split. If the copies need the request's body, returns the tap that collects it. */
  copy(split: Split, backend: Route, request: RequestHead, location: Location): BodyTap | undefined {
    if (request.upgrade !== undefined) return undefined;
    const local = split.pickMirrors(Math.random).filter((mirror) => mirror !== backend);
    const mirrors = [...local, ...split.pickPeers(Math.random)];
    if (mirrors.length === 0) return undefined;
    const buffer = this.#buffer(request, location, mirrors);
    if (!request.bodyless) return buffer;
    buffer.end(NO_FIELDS);
    return undefined;
  }

  serve(client: Downstream): void {
    const request = withoutShadowSuffix(client.request);
    const location = locate(request);
    const split = this.#router.find(location);
    if (!(split instanceof Split) || request.upgrade !== undefined) {
      return sendLocalReply(client, refusalResponse("no_route", this.#context.settings));
    }
    const buffer = this.#buffer(request, location, split.pickMirrorsOfCopy(Math.random));
    const end: BodyTap["end"] = (trailers) => {
      buffer.end(trailers);
      sendLocalReply(client, textResponse(202, "The copy is accepted."));
    };
    if (request.bodyless) return end(NO_FIELDS);
    client.observer = { onClientGone: () => buffer.close() };
    if (fieldValue(request.fields, "expect") !== undefined) client.inform(CONTINUE);
    client.readBody({ write: (chunk) => buffer.write(chunk), flush: () => true, end });
  }

  close(): void {
    for (const endpoint of this.#peers.values()) endpoint.close();
  }

  #buffer(request: RequestHead, location: Location, mirrors: Mirror[]): MirrorBuffer {
    return new MirrorBuffer(request, this.#budget, this.#context.settings.mirroring.maxBodyBytes, (whole) => {
      if (whole === undefined) this.copies.dropped += mirrors.length;
      else setImmediate(() => mirrors.forEach((mirror) => this.#send(whole, location, mirror)));
    });
  }

  #send(whole: WholeRequest, location: Location, mirror: Mirror): void {
    const { maxPerMirror, timeout } = this.#context.settings.mirroring;
    const unfinished = this.#unfinished.get(mirror) ?? 0;
    const bytes = requestBytes(whole.head) + whole.body.length + fieldsBytes(whole.trailers) + COPY_OVERHEAD;
    if (unfinished >= maxPerMirror || !this.#budget.take(bytes)) {
      this.copies.dropped++;
      return;
    }
    this.#unfinished.set(mirror, unfinished + 1);

    const copy = new Copy(whole, timeout, (status) => {
      this.copies[status !== undefined && status < 500 ? "delivered" : "failed"]++;
      this.#budget.release(bytes);
      const left = this.#unfinished.get(mirror)! - 1;
      if (left > 0) this.#unfinished.set(mirror, left);
      else this.#unfinished.delete(mirror);
    });
    if (typeof mirror === "string") copy.sendToPeer(this.#peer(mirror));
    else dispatch(new ProxyRequest(this.#context, copy, mirror, location));
  }

  #peer(host: string): Endpoint {
    const endpoint = this.#peers.get(host) ?? new Endpoint(this.#dialer, { host, port: this.#port });
    this.#peers.set(host, endpoint);
    return endpoint;
  }
}

function withoutShadowSuffix(request: RequestHead): RequestHead {
  const authority = request.authority.replace(SHADOW_SUFFIX, "");
  return authority === request.authority
    ? request
    : { ...request, authority, fields: withHost(request.fields, authority) };
}
