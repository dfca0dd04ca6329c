import type { OutgoingHttpHeaders } from "node:http";
import type { Fields } from "./message.ts";

/** The fields of a header section to pass on, and what the section says about framing and the connection. */
export interface SortedFields {
  readonly endToEnd: string[];
  hosts: number;
  host: string | undefined;
  length: number | undefined;
  /** All Transfer-Encoding values, joined and in lower case. */
  transferEncoding: string | undefined;
  upgrade: string | undefined;
  keepAlive: string | undefined;
  dated: boolean;
}

/** A Connection option may not remove these: the next hop would route or frame the message differently. */
const INDISPENSABLE = new Set(["host", "content-length", "te"]);

/** Separates hop-by-hop fields (RFC 9110, section 7.6.1) and HTTP/2's pseudo-fields from the rest. */
export function sortFields(fields: Fields): SortedFields {
  const sorted: SortedFields = {
    endToEnd: [],
    hosts: 0,
    host: undefined,
    length: undefined,
    transferEncoding: undefined,
    upgrade: undefined,
    keepAlive: undefined,
    dated: false,
  };
  let options: string[] | undefined;
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i]!;
    let value = fields[i + 1]!;
    switch (name.toLowerCase()) {
      case "host":
        sorted.hosts++;
        sorted.host = value;
        break;
      case "content-length":
        sorted.length = Number(value);
        break;
      case "date":
        sorted.dated = true;
        break;
      case "te":
        if (!listOf(value).includes("trailers")) continue;
        value = "trailers";
        break;
      case "connection":
        if (value !== "keep-alive") (options ??= []).push(value);
        continue;
      case "transfer-encoding":
        sorted.transferEncoding =
          (sorted.transferEncoding === undefined ? "" : `${sorted.transferEncoding},`) + value.toLowerCase();
        continue;
      case "upgrade":
        sorted.upgrade = sorted.upgrade === undefined ? value : `${sorted.upgrade}, ${value}`;
        continue;
      case "keep-alive":
        sorted.keepAlive = value;
        continue;
      case "proxy-connection":
      case "proxy-authenticate":
      case "proxy-authorization":
      case "http2-settings":
        continue;
      default:
        if (name.startsWith(":")) continue;
    }
    sorted.endToEnd.push(name, value);
  }
  if (options === undefined) return sorted;
  const named = new Set(listOf(options.join())).difference(INDISPENSABLE);
  return { ...sorted, endToEnd: withoutFields(sorted.endToEnd, named) };
}

const NOT_IN_TRAILERS = new Set(["host", "content-length", "te", "trailer"]);

export function endToEndTrailers(trailers: Fields): Fields {
  return trailers.length === 0 ? trailers : withoutFields(sortFields(trailers).endToEnd, NOT_IN_TRAILERS);
}

/** The members of a comma-separated value, in lower case. */
export function listOf(value: string): string[] {
  return value.split(",").map((member) => member.trim().toLowerCase());
}

export function isNamed(name: string, lowerCaseName: string): boolean {
  return name.length === lowerCaseName.length && name.toLowerCase() === lowerCaseName;
}

export function fieldValue(fields: Fields, lowerCaseName: string): string | undefined {
  for (let i = 0; i < fields.length; i += 2) if (isNamed(fields[i]!, lowerCaseName)) return fields[i + 1];
  return undefined;
}

export function fieldValues(fields: Fields, lowerCaseName: string): string[] {
  return fields.filter((_, i) => i % 2 === 1 && isNamed(fields[i - 1]!, lowerCaseName));
}

export function withoutFields(fields: Fields, lowerCaseNames: ReadonlySet<string>): string[] {
  return fields.filter((_, i) => !lowerCaseNames.has(fields[i - (i % 2)]!.toLowerCase()));
}

/** Encodes text from a resource as a field value, with one character for each of its UTF-8 bytes. */
export function toFieldValue(text: string): string {
  return Buffer.from(text).toString("latin1");
}

export function toHttp1(fields: Fields): string {
  let lines = "";
  for (let i = 0; i < fields.length; i += 2) lines += `${fields[i]}: ${fields[i + 1]}\r\n`;
  return lines;
}

export function toHttp2(fields: Fields): OutgoingHttpHeaders {
  const headers: Record<string, string | string[]> = Object.create(null);
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i]!.toLowerCase();
    const value = fields[i + 1]!;
    const earlier = headers[name];
    if (earlier === undefined) headers[name] = value;
    else if (Array.isArray(earlier)) earlier.push(value);
    // Node refuses a repeated TE, and sortFields has made every TE the same.
    else if (name !== "te") headers[name] = [earlier, value];
  }
  return headers;
}

let date = { second: 0, text: "" };

/** The value for a Date field, formatted once a second. */
export function httpDate(): string {
  const second = Math.floor(Date.now() / 1000);
  if (second !== date.second) date = { second, text: new Date(second * 1000).toUTCString() };
  return date.text;
}
