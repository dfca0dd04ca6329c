import { withoutFields } from "../../http/fields.ts";
import type { BodySink, Downstream, DownstreamObserver, Fields, RequestHead } from "../../http/message.ts";
import { forwardedFields } from "../../http/request-head.ts";
import { NO_NAMESPACE } from "../../memory/budget.ts";
import type { Endpoint } from "../../upstream/endpoint.ts";
import { Attempt, type AttemptOwner } from "../attempt.ts";
import { RequestBody } from "../request-body.ts";

export interface WholeRequest {
  readonly head: RequestHead;
  readonly body: Buffer;
  readonly trailers: Fields;
}

const EXPECT = new Set(["expect"]);

/** Stands in for the client of a mirrored request. It has the whole body in memory, and discards the response. */
export class Copy implements Downstream {
  readonly request: RequestHead;
  readonly readAhead = 0;
  observer: DownstreamObserver | undefined;
  readonly #whole: WholeRequest;
  readonly #timer: NodeJS.Timeout;
  #onDone: ((status: number | undefined) => void) | undefined;
  #status: number | undefined;
  #read = false;

  constructor(whole: WholeRequest, timeout: number, onDone: (status: number | undefined) => void) {
    this.request = { ...whole.head, fields: withoutFields(whole.head.fields, EXPECT) };
    this.#whole = whole;
    this.#onDone = onDone;
    this.#timer = setTimeout(() => {
      this.observer?.onClientGone();
      this.abort();
    }, timeout).unref();
  }

  /** Sends the copy to a peer's mirror port, without retries. */
  sendToPeer(endpoint: Endpoint): void {
    const owner: AttemptOwner = {
      namespace: NO_NAMESPACE,
      client: this,
      body: this.request.bodyless ? undefined : new RequestBody(this, undefined),
      onSent: () => {},
      onResponse: (head) => this.respond(head),
      onResponseEnd: () => this.end(),
      onFailure: () => this.abort(),
    };
    const attempt = new Attempt(owner, endpoint, forwardedFields(this.request, true));
    this.observer = { onClientGone: () => attempt.cancel() };
    attempt.start(false, true);
  }

  readBody(sink: BodySink | undefined): void {
    if (sink === undefined || this.#read) return;
    this.#read = true;
    sink.write(this.#whole.body);
    sink.end(this.#whole.trailers);
  }

  /** Copies are charged to the mirrors' own budget, not to a namespace. */
  chargeTo(): void {}

  inform(): void {}

  respond({ status }: { status: number }): void {
    this.#status = status;
  }

  write(): void {}

  flush(): boolean {
    return true;
  }

  end(): void {
    clearTimeout(this.#timer);
    this.#onDone?.(this.#status);
    this.#onDone = undefined;
  }

  abort(): void {
    this.#status = undefined;
    this.end();
  }
}
