import { STATUS_CODES } from "node:http";
import { httpDate, type SortedFields } from "./fields.ts";
import { type Downstream, type Fields, NO_FIELDS, type ResponseHead, statusForbidsBody } from "./message.ts";

/** A response that the interceptor makes itself. */
export interface LocalReply {
  readonly head: ResponseHead;
  /** In parts, so that replies can share a large one. */
  readonly body: readonly Buffer[];
}

export const CONTINUE: ResponseHead = {
  status: 100,
  reason: "Continue",
  fields: [],
  length: undefined,
  bodyless: true,
  upgrade: undefined,
};

/** `fields` must not include Content-Length or Transfer-Encoding. */
export function localReply(status: number, fields: Fields, body: readonly Buffer[]): LocalReply {
  const length = statusForbidsBody(status) ? undefined : body.reduce((sum, part) => sum + part.length, 0);
  const framing = length === undefined ? [] : ["Content-Length", String(length)];
  const head: ResponseHead = {
    status,
    reason: STATUS_CODES[status] ?? "",
    fields: [...fields, "Date", httpDate(), ...framing],
    length,
    bodyless: !length,
    upgrade: undefined,
  };
  return { head, body };
}

export function textResponse(status: number, text: string, fields: Fields = []): LocalReply {
  return localReply(
    status,
    ["Content-Type", "text/plain; charset=utf-8", ...fields],
    [Buffer.from(`${text}\n`)],
  );
}

export function sendLocalReply(client: Downstream, { head, body }: LocalReply): void {
  client.respond(head);
  if (!head.bodyless) for (const part of body) client.write(part);
  client.end(NO_FIELDS);
}

/** Builds the head of an app's response, and adds a Date if the app sent none (RFC 9110, section 6.6.1). */
export function receivedHead(
  status: number,
  reason: string,
  sorted: SortedFields,
  bodyless: boolean,
): ResponseHead {
  const fields = sorted.endToEnd;
  if (!sorted.dated && status >= 200) fields.push("Date", httpDate());
  const upgrade = status === 101 ? sorted.upgrade : undefined;
  return { status, reason, fields, length: sorted.length, bodyless, upgrade };
}
