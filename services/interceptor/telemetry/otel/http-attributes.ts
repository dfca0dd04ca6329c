/** Span attributes by OpenTelemetry's semantic conventions for HTTP. Queries are left out, because secrets travel there. */
import type { Attributes } from "@opentelemetry/api";
import { fieldValue } from "../../http/fields.ts";
import { type Address, joinHostPort, type RequestHead } from "../../http/message.ts";
import { METHODS } from "../../stats/route-stats.ts";

/** Texts are cut to this length: spans queue up while the collector is down, and a path can be 128 KiB long. */
const MAX_TEXT_LENGTH = 1024;

export function serverSpanName({ method }: RequestHead): string {
  return METHODS.includes(method) ? method : "HTTP";
}

export function serverAttributes(request: RequestHead): Attributes {
  const { authority, fields, remote, version } = request;
  const [, ipv6, host, port] = /^(?:\[(.*)\]|([^:]*))(?::(\d{1,5}))?/.exec(truncate(authority)) ?? [];
  const userAgent = fieldValue(fields, "user-agent");
  return {
    ...methodAttributes(request),
    "url.path": pathOf(request),
    "url.scheme": remote.secure ? "https" : "http",
    "server.address": ipv6 ?? host,
    "server.port": port === undefined ? (remote.secure ? 443 : 80) : Number(port),
    "network.peer.address": remote.address,
    "network.protocol.version": version,
    "user_agent.original": userAgent && truncate(userAgent),
  };
}

/** `resends` is the number of attempts before this one. */
export function clientAttributes(request: RequestHead, upstream: Address, resends: number): Attributes {
  const { host, port, serverName } = upstream;
  const origin = `${serverName === undefined ? "http" : "https"}://${joinHostPort(upstream)}`;
  const path = pathOf(request);
  return {
    ...methodAttributes(request),
    // The target of `OPTIONS *` is no path.
    "url.full": path.startsWith("/") ? origin + path : origin,
    "server.address": host,
    "server.port": port,
    "http.request.resend_count": resends > 0 ? resends : undefined,
  };
}

function methodAttributes({ method }: RequestHead): Attributes {
  if (METHODS.includes(method)) return { "http.request.method": method };
  return { "http.request.method": "_OTHER", "http.request.method_original": truncate(method) };
}

function pathOf({ target }: RequestHead): string {
  return truncate(target).split(/[?#]/, 1)[0]!;
}

/** Copies the text that it keeps, because a slice would keep the whole string in memory. */
function truncate(text: string): string {
  if (text.length <= MAX_TEXT_LENGTH) return text;
  return Buffer.from(text.slice(0, MAX_TEXT_LENGTH), "latin1").toString("latin1");
}
