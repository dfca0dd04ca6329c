import {
  type BodySink,
  type Downstream,
  type Fields,
  type RequestHead,
  type ResponseHead,
} from "../http/message.ts";
import { isGrpc } from "../http/trailers.ts";
import type { Call, CallFailure, CallObserver } from "../upstream/call.ts";
import type { Endpoint } from "../upstream/endpoint.ts";
import type { RequestBody } from "./request-body.ts";
import type { SilenceWatch } from "./silence-watch.ts";

/** Further 1xx responses are dropped: no app needs so many, and they would pile up in memory for a slow client. */
const MAX_INFORMATIONAL = 32;

export interface AttemptOwner {
  /** The namespace that is charged for the attempt's memory. */
  readonly namespace: string;
  readonly client: Downstream;
  readonly body: RequestBody | undefined;
  /** If `onResponse` sets this, it is shown the bytes of both directions. */
  readonly silence?: SilenceWatch | undefined;
  /** Called when the whole request has been sent and the app has not responded yet. */
  onSent(): void;
  /** Must pass the head on to the client. */
  onResponse(head: ResponseHead): void;
  /** Must end the client's response. */
  onResponseEnd(trailers: Fields): void;
  onFailure(failure: CallFailure, detail: string): void;
}

/** One attempt to have one endpoint answer. It joins the client to a call, with back-pressure in both directions. */
export class Attempt implements CallObserver {
  readonly request: RequestHead;
  readonly namespace: string;
  readonly fields: Fields;
  readonly endpoint: Endpoint;
  readonly #owner: AttemptOwner;
  readonly #client: Downstream;
  readonly #onStopped: (() => void) | undefined;
  #call: Call | undefined;
  #cancelWait: (() => void) | undefined;
  #done = false;
  #informational = 0;
  #state: "requesting" | "responding" | "tunnelling" = "requesting";

  /** `onStopped` is called once the app no longer works on the request, which may be later than `cancel`. */
  constructor(owner: AttemptOwner, endpoint: Endpoint, fields: Fields, onStopped?: () => void) {
    this.#onStopped = onStopped;
    this.#owner = owner;
    this.#client = owner.client;
    this.request = owner.client.request;
    this.namespace = owner.namespace;
    this.fields = fields;
    this.endpoint = endpoint;
  }

  start(appSpeaksHttp2: boolean, reuse: boolean): void {
    this.endpoint.inFlight++;
    const { upgrade, version, fields } = this.request;
    // gRPC exists only over HTTP/2, so it needs no hint on the Service.
    const http2 = upgrade === undefined && (appSpeaksHttp2 || (version === "2" && isGrpc(fields)));
    if (http2) this.endpoint.openHttp2(this);
    else this.endpoint.openHttp1(this, reuse);
  }

  cancel(): void {
    if (this.#done) return;
    const call = this.#call;
    this.#finish();
    if (call === undefined) {
      this.#cancelWait?.();
      this.#onStopped?.();
    } else if (this.#onStopped === undefined) call.cancel();
    else call.abandon(this.#onStopped);
  }

  onClientDrain(): void {
    this.#call?.resume();
  }

  onWaiting(cancelWait: () => void): void {
    this.#cancelWait = cancelWait;
  }

  onOpen(call: Call): void {
    this.#call = call;
    const { body } = this.#owner;
    if (body === undefined) return this.#owner.onSent();
    body.attach({
      write: (chunk) => this.#toApp(call, chunk),
      flush: () => call.flush(),
      end: (trailers) => {
        call.end(trailers);
        if (this.#state === "requesting") this.#owner.onSent();
      },
    });
  }

  onCallDrain(): void {
    if (this.#state === "tunnelling") this.#client.readBody(this.#tunnelSink());
    else this.#owner.body?.resume();
  }

  onInformation(head: ResponseHead): void {
    if (this.#informational++ < MAX_INFORMATIONAL) this.#client.inform(head);
  }

  onResponse(head: ResponseHead): void {
    this.#state = head.upgrade === undefined ? "responding" : "tunnelling";
    this.#owner.body?.forget();
    this.#owner.onResponse(head);
    if (this.#state === "tunnelling") this.#client.readBody(this.#tunnelSink());
  }

  write(chunk: Buffer): void {
    this.#owner.silence?.see("fromApp", chunk);
    this.#client.write(chunk);
  }

  flush(): boolean {
    return this.#client.flush();
  }

  end(trailers: Fields): void {
    this.#finish();
    this.#onStopped?.();
    this.#owner.onResponseEnd(trailers);
  }

  onFailure(failure: CallFailure, detail: string): void {
    if (this.#done) return;
    this.#finish();
    this.#onStopped?.();
    this.#owner.onFailure(failure, detail);
  }

  #toApp(call: Call, chunk: Buffer): void {
    this.#owner.silence?.see("fromClient", chunk);
    call.write(chunk);
  }

  #tunnelSink(): BodySink | undefined {
    const call = this.#call;
    if (call === undefined || this.#owner.silence === undefined) return call;
    return {
      write: (chunk) => this.#toApp(call, chunk),
      flush: () => call.flush(),
      end: (trailers) => call.end(trailers),
    };
  }

  #finish(): void {
    if (this.#done) return;
    this.#done = true;
    this.#call = undefined;
    this.endpoint.inFlight--;
    this.#owner.body?.detach();
  }
}
