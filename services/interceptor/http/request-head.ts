/** Validates a parsed request, and refuses any that an app could read differently than the interceptor does. */
import { fieldValue, fieldValues, isNamed, listOf, sortFields, withoutFields } from "./fields.ts";
import type { ParsedHead } from "./llhttp.ts";
import type { Fields, Remote, RequestHead } from "./message.ts";

export class Malformed {
  readonly status: number;
  readonly text: string;

  constructor(status: number, text: string) {
    this.status = status;
    this.text = text;
  }
}

const AUTHORITY = /^(?:[\w.~-]{0,255}|\[[\da-f:.]{2,45}\])(?::\d{0,5})?$/i;
const ABSOLUTE_FORM = /^https?:\/\/([^/?#]+)(.*)$/is;
const BAD_HOST = new Malformed(400, "The request needs exactly one Host, with a valid name.");
const BAD_TARGET = new Malformed(400, "The request target must be a path or an http(s) URL, in ASCII.");
const BAD_FRAMING = new Malformed(400, "The request's length is ambiguous.");
const BAD_CODING = new Malformed(501, "The only transfer coding supported is chunked.");
const BAD_METHOD = new Malformed(501, "The method is not supported.");
const BAD_VERSION = new Malformed(505, "Use HTTP/1.0, HTTP/1.1 or HTTP/2.");
const HOST = new Set(["host"]);
const COOKIE = new Set(["cookie"]);

export function fromHttp1(parsed: ParsedHead, remote: Remote): RequestHead | Malformed {
  if (parsed.major !== 1) return BAD_VERSION;
  const version = parsed.minor === 0 ? "1.0" : "1.1";
  const sorted = sortFields(parsed.fields);
  const { length, transferEncoding } = sorted;
  if (transferEncoding !== undefined) {
    if (version === "1.0" || length !== undefined || !transferEncoding.endsWith("chunked"))
      return BAD_FRAMING;
    if (transferEncoding !== "chunked") return BAD_CODING;
  }
  if (sorted.hosts > 1 || (sorted.hosts === 0 && version === "1.1")) return BAD_HOST;

  let { target } = parsed;
  let authority = sorted.host ?? "";
  const url = target.startsWith("/") ? null : ABSOLUTE_FORM.exec(target);
  if (url !== null) {
    authority = url[1]!;
    target = url[2]!.startsWith("/") ? url[2]! : `/${url[2]}`;
  }
  const fields = authority === sorted.host ? sorted.endToEnd : withHost(sorted.endToEnd, authority);
  const bodyless = transferEncoding === undefined && !length;
  const upgrade = parsed.upgrade && bodyless && version === "1.1" ? tunnelled(sorted.upgrade) : undefined;
  const { method } = parsed;
  return checked({ version, method, target, authority, remote, fields, length, bodyless, upgrade });
}

export function fromHttp2(raw: Fields, bodyless: boolean, remote: Remote): RequestHead | Malformed {
  const sorted = sortFields(raw);
  const authority = fieldValue(raw, ":authority") ?? sorted.host;
  if (authority === undefined || sorted.hosts > 1) return BAD_HOST;
  if (sorted.host !== undefined && sorted.host.toLowerCase() !== authority.toLowerCase()) return BAD_HOST;

  const target = fieldValue(raw, ":path") ?? "";
  // The HTTP/1.1 parser refuses these by itself.
  if (/[^!-~]/.test(target)) return BAD_TARGET;

  let fields = withHost(sorted.endToEnd, authority);
  // HTTP/2 may split the one Cookie field that apps expect (RFC 9113, section 8.2.3).
  const cookies = fieldValues(fields, "cookie");
  if (cookies.length > 1) fields = [...withoutFields(fields, COOKIE), "cookie", cookies.join("; ")];
  return checked({
    version: "2",
    method: fieldValue(raw, ":method") ?? "",
    target,
    authority,
    remote,
    fields,
    length: sorted.length,
    bodyless,
    upgrade: undefined,
  });
}

/**
 * Returns the client's fields with its address appended to X-Forwarded-For, and any missing X-Forwarded-* added. Towards
 * another shard the interceptor takes the place of a trusted gateway, so that both count the same hops to the client.
 */
export function forwardedFields({ fields, authority, remote }: RequestHead, toShard = false): string[] {
  const forwarded: string[] = [];
  let chain = "";
  let hasHost = false;
  let hasProto = false;
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i]!;
    const value = fields[i + 1]!;
    if (isNamed(name, "x-forwarded-for")) {
      if (value !== "") chain += `${value}, `;
      continue;
    }
    if (isNamed(name, "x-forwarded-host")) {
      if (value === "") continue;
      hasHost = true;
    } else if (isNamed(name, "x-forwarded-proto")) {
      if (value === "") continue;
      hasProto = true;
    }
    forwarded.push(name, value);
  }
  const replacesGateway = toShard && remote.trustedHops > 0 && chain !== "";
  forwarded.push("X-Forwarded-For", replacesGateway ? chain.slice(0, -", ".length) : chain + remote.address);
  if (!hasHost) forwarded.push("X-Forwarded-Host", authority);
  if (!hasProto) forwarded.push("X-Forwarded-Proto", remote.secure ? "https" : "http");
  return forwarded;
}

function checked(head: RequestHead): RequestHead | Malformed {
  if (head.method === "" || head.method === "CONNECT") return BAD_METHOD;
  if (!head.target.startsWith("/") && !(head.target === "*" && head.method === "OPTIONS")) return BAD_TARGET;
  if (!AUTHORITY.test(head.authority)) return BAD_HOST;
  if (head.length !== undefined && !Number.isSafeInteger(head.length)) return BAD_FRAMING;
  return head;
}

export function withHost(fields: Fields, authority: string): string[] {
  return ["Host", authority, ...withoutFields(fields, HOST)];
}

/** A tunnel that spoke HTTP itself would carry further requests past routing, so such offers are ignored. */
function tunnelled(offer: string | undefined): string | undefined {
  if (!offer) return undefined;
  return listOf(offer).some((protocol) => /^(h2c?|http|tls)(\/|$)/.test(protocol)) ? undefined : offer;
}
