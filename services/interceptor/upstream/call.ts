import type { BodySink, Fields, RequestHead, ResponseHead } from "../http/message.ts";

/** One request to an app and its response, over either protocol. As a sink, it takes the request's body. */
export interface Call extends BodySink {
  /** Resumes reading the response after the observer's `flush` returned false. */
  resume(): void;
  /** Cancels the call. The observer is not called again. */
  cancel(): void;
  /** Cancels the call, and calls back once the app has stopped working on it, as far as the protocol shows that. */
  abandon(onStopped: () => void): void;
}

export type CallFailure =
  /** Connecting failed, so nothing was sent. */
  | "unreachable"
  /** The app did not process the request, as a refused stream or a reset shows. */
  | "declined"
  /** A connection that had been idle ended without an answer. The app may have seen the request. */
  | "stale"
  /** A new connection ended without an answer. The app may have seen the request. */
  | "reset"
  /** The TLS handshake failed, or the answer was invalid or cut short. */
  | "broken"
  /** The interceptor cancelled the call to free memory. */
  | "evicted";

/** As a sink, the observer takes the response's body. After `end` or `onFailure` it is not called again. */
export interface CallObserver extends BodySink {
  readonly request: RequestHead;
  /** The namespace that is charged for the call's memory. */
  readonly namespace: string;
  /** The fields to send, in place of the request's own. */
  readonly fields: Fields;
  /** Called if the call must wait for a connection. After `cancelWait`, the observer is not called again. */
  onWaiting(cancelWait: () => void): void;
  /** Called once the head is queued. If the request has a body, the observer must now flush or end the call. */
  onOpen(call: Call): void;
  onCallDrain(): void;
  onInformation(head: ResponseHead): void;
  onResponse(head: ResponseHead): void;
  onFailure(failure: CallFailure, detail: string): void;
}

const IDEMPOTENT = new Set(["GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE", "QUERY"]);

/** Whether the request may be sent again although the app may have seen it. */
export function isRepeatable({ method, bodyless }: RequestHead): boolean {
  return bodyless && IDEMPOTENT.has(method);
}
