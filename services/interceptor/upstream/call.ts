import type { BodySink, Fields, RequestHead, ResponseHead } from "../http/message.ts";

/** One attempt to have an app answer a request. As a sink, it takes the request's body. */
export interface Call extends BodySink {
  /** Goes on reading the response after the observer's `flush` returned false. */
  resume(): void;
  /** Gives up. The observer hears no more. */
  cancel(): void;
}

export type CallFailure =
  /** No connection came about, so nothing was sent. */
  | "unreachable"
  /** The app's side showed that it did not take the request. */
  | "declined"
  /** A connection that had been idle ended without an answer. The app may have seen the request. */
  | "stale"
  /** A new connection ended without an answer. The app may have seen the request. */
  | "reset"
  /** The TLS handshake failed, or the answer was invalid or cut short. */
  | "broken"
  /** We broke the call off to free memory. */
  | "evicted";

/** As a sink, it takes the response's body. After `end` or `onFailure` it hears no more. */
export interface CallObserver extends BodySink {
  readonly request: RequestHead;
  /** Whose memory the call takes. */
  readonly namespace: string;
  /** The fields to send, in place of the request's own. */
  readonly fields: Fields;
  /** The call waits for a connection. After `withdraw`, the observer is forgotten and hears no more. */
  onWaiting(withdraw: () => void): void;
  /** The head is queued. The observer must now flush or end the call. */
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
