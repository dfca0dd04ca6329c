/**
 * Reads the commonest heads without llhttp, whose calls into JavaScript cost more than its parsing. It accepts only a
 * narrow part of HTTP/1.1, on which it gives exactly what llhttp would, and it leaves all else, and every refusal, to llhttp.
 * The result goes through the same checks either way.
 */
import type { ParsedHead } from "./llhttp.ts";

/** Each string of a head is a view of its whole text, so a larger head could stay in memory unnoticed. */
const MAX_BYTES = 8 * 1024;

/** Fields that change how a message is framed, or what follows it. */
const SPECIAL = String.raw`(?:content-length|transfer-encoding|upgrade|proxy-connection):|connection:(?! keep-alive\r)`;
/** A token, a colon, one space, and printable ASCII without a space at either end. */
const FIELDS = String.raw`(?:(?!${SPECIAL})[\w!#$%&'*+.^|~-]+: [!-~](?:[ -~]*[!-~])?\r\n)*`;

const REQUEST_LINE = /(?:GET|HEAD|DELETE|OPTIONS) \/[!-~]* HTTP\/1\.1\r\n/y;
const REQUEST_FIELDS = new RegExp(String.raw`${FIELDS}\r\n$`, "iy");
const STATUS_LINE = /HTTP\/1\.1 [2-5]\d\d [A-Za-z][A-Za-z -]*\r\n/y;
const RESPONSE_FIELDS = new RegExp(String.raw`${FIELDS}content-length: \d{1,15}\r\n${FIELDS}\r\n$`, "iy");

/** Returns undefined unless `bytes` are exactly one plain request, which has no body. */
export function plainRequest(bytes: Buffer, maxBytes: number): ParsedHead | undefined {
  const text = matchingText(bytes, maxBytes, REQUEST_LINE, REQUEST_FIELDS);
  if (text === undefined) return undefined;
  const space = text.indexOf(" ");
  return headOf(text, text.slice(0, space), text.slice(space + 1, text.indexOf(" ", space + 1)), 0, "");
}

/** Returns undefined unless `bytes` are exactly the head of one plain response, which has a Content-Length. */
export function plainResponse(bytes: Buffer, maxBytes: number): ParsedHead | undefined {
  const text = matchingText(bytes, maxBytes, STATUS_LINE, RESPONSE_FIELDS);
  if (text === undefined) return undefined;
  const status = Number(text.slice("HTTP/1.1 ".length, "HTTP/1.1 200".length));
  return headOf(text, "", "", status, text.slice("HTTP/1.1 200 ".length, text.indexOf("\r")));
}

function matchingText(
  bytes: Buffer,
  maxBytes: number,
  firstLine: RegExp,
  fields: RegExp,
): string | undefined {
  if (bytes.length > MAX_BYTES || bytes.length >= maxBytes) return undefined;
  const text = bytes.toString("latin1");
  firstLine.lastIndex = 0;
  if (!firstLine.test(text)) return undefined;
  fields.lastIndex = firstLine.lastIndex;
  return fields.test(text) ? text : undefined;
}

function headOf(text: string, method: string, target: string, status: number, reason: string): ParsedHead {
  const fields: string[] = [];
  for (let start = text.indexOf("\n") + 1; start < text.length - "\r\n".length;) {
    const colon = text.indexOf(":", start);
    const end = text.indexOf("\r", colon);
    fields.push(text.slice(start, colon), text.slice(colon + ": ".length, end));
    start = end + "\r\n".length;
  }
  return { major: 1, minor: 1, target, fields, method, status, reason, upgrade: false, keepAlive: true };
}
