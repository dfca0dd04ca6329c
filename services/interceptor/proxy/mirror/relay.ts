import type { Downstream, DownstreamObserver, Fields, ResponseHead } from "../../http/message.ts";
import { forwardedFields } from "../../http/request-head.ts";
import { NO_NAMESPACE } from "../../memory/budget.ts";
import { Attempt, type AttemptOwner } from "../attempt.ts";
import { RequestBody } from "../request-body.ts";
import type { Endpoint } from "../../upstream/endpoint.ts";

/** Takes a copy to another shard's mirror port, in one attempt. */
export class Relay implements AttemptOwner, DownstreamObserver {
  readonly namespace = NO_NAMESPACE;
  readonly client: Downstream;
  readonly body: RequestBody | undefined;
  readonly #attempt: Attempt;

  constructor(copy: Downstream, endpoint: Endpoint) {
    this.client = copy;
    this.body = copy.request.bodyless ? undefined : new RequestBody(copy, undefined);
    this.#attempt = new Attempt(this, endpoint, forwardedFields(copy.request));
    copy.observer = this;
  }

  start(): void {
    this.#attempt.start(false, true);
  }

  onSent(): void {}

  onResponse(head: ResponseHead): void {
    this.client.respond(head);
  }

  onResponseEnd(trailers: Fields): void {
    this.client.end(trailers);
  }

  onFailure(): void {
    this.client.abort();
  }

  onClientDrain(): void {}

  onClientGone(): void {
    this.#attempt.cancel();
  }
}
