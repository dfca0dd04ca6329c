import { withoutFields } from "../../http/fields.ts";
import type { BodySink, Downstream, DownstreamObserver, Fields, RequestHead } from "../../http/message.ts";

export interface WholeRequest {
  readonly head: RequestHead;
  readonly body: Buffer;
  readonly trailers: Fields;
}

const EXPECT = new Set(["expect"]);

/** The client of a copied request. It has the whole body at hand, and throws the answer away. */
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

  readBody(sink: BodySink | undefined): void {
    if (sink === undefined || this.#read) return;
    this.#read = true;
    sink.write(this.#whole.body);
    sink.end(this.#whole.trailers);
  }

  /** Copies have a budget of their own. */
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
