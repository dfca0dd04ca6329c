/** The proxy's model of HTTP. The downstream and upstream code adapt HTTP/1.1 and HTTP/2 to it. */

/** Alternating names and values, in the order and letter case in which they came. One character is one byte. */
export type Fields = readonly string[];

export const NO_FIELDS: Fields = [];

interface Head {
  /** End-to-end fields only: nothing about the connection that carried them. */
  readonly fields: Fields;
  /** The Content-Length among the fields. */
  readonly length: number | undefined;
  /** True if the message ends with its head. */
  readonly bodyless: boolean;
  /** The protocol that a request asks to switch to, or that a 101 response agrees to. */
  readonly upgrade: string | undefined;
}

export interface RequestHead extends Head {
  readonly version: "1.0" | "1.1" | "2";
  readonly method: string;
  /** Path and query, as sent. */
  readonly target: string;
  /** The value of the Host field, which is always among the fields. */
  readonly authority: string;
  readonly remote: Remote;
}

export interface ResponseHead extends Head {
  readonly status: number;
  readonly reason: string;
}

/** The other end of a client's connection. */
export interface Remote {
  readonly address: string;
  readonly secure: boolean;
  /** How many proxies in front of this port are trusted to append their caller to X-Forwarded-For. */
  readonly trustedHops: number;
}

/** Where the interceptor connects to. */
export interface Address {
  readonly host: string;
  readonly port: number;
  /** The name that the app's certificate must have. Undefined means no TLS. */
  readonly serverName?: string | undefined;
  /** The pod's name, or its address if the EndpointSlice gives none. Undefined for a cluster IP or a DNS name. */
  readonly pod?: string | undefined;
}

/** Addresses with the same key lead to the same server. */
export function addressKey({ host, port, serverName, pod }: Address): string {
  return `${host} ${port} ${serverName} ${pod}`;
}

/** Formats an address as in a URL, with an IPv6 address in brackets. */
export function joinHostPort({ host, port }: Address): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

export interface BodySink {
  /** Queues a chunk. A response's chunk may be borrowed, so to keep one beyond `flush` or `end`, a sink must `retain` it. */
  write(chunk: Buffer): void;
  /** Sends what is queued, head included. After `false`, write no more until told of a drain. */
  flush(): boolean;
  /** Completes the message and sends what is queued. */
  end(trailers: Fields): void;
}

/** The client's side of one request, over either protocol. As a sink, it takes the response's body. */
export interface Downstream extends BodySink {
  readonly request: RequestHead;
  /** The memory of the unread request body: the most that it can reach if its length is known, else what has arrived. */
  readonly readAhead: number;
  observer: DownstreamObserver | undefined;
  /** Counts the request's memory against this namespace. */
  chargeTo(namespace: string): void;
  /**
   * Sends the rest of the request's body to `sink`, or after a 101 response whatever the client sends.
   * Call it again to go on after the sink has drained, and with `undefined` to stop.
   */
  readBody(sink: BodySink | undefined): void;
  /** Sends a 1xx response. */
  inform(head: ResponseHead): void;
  respond(head: ResponseHead): void;
  /** Breaks off the response so that the client cannot take it for complete. */
  abort(): void;
}

/** Serves one request, and must end or abort its response unless the client goes first. */
export type Handler = (client: Downstream) => void;

export interface DownstreamObserver {
  /** What the observer keeps in memory for this request. */
  readonly memoryBytes?: number;
  /** More of the body has arrived, and nobody is reading it. */
  onReadAhead?(): void;
  /** The connection is about to end the request for this reason. `onClientGone` follows. */
  onRefused?(reason: "malformed" | "memory_full", status: number): void;
  onClientDrain?(): void;
  /** The client left or broke the protocol before the response ended. Nothing more may be sent. */
  onClientGone(): void;
}

export function statusForbidsBody(status: number): boolean {
  return status < 200 || status === 204 || status === 304;
}
