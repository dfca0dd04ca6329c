/** HTTP/1.1 can send trailers only after a chunked body, so a message that has both must lose its Content-Length. */
import { fieldValue, withoutFields } from "./fields.ts";
import type { Fields } from "./message.ts";

const CONTENT_LENGTH = new Set(["content-length"]);

/** gRPC-Web is another matter: its trailers are part of its body. */
export function isGrpc(fields: Fields): boolean {
  return /^application\/grpc($|[+;])/i.test(fieldValue(fields, "content-type") ?? "");
}

/** Whether a head says that trailers will follow. */
export function expectsTrailers(fields: Fields): boolean {
  return fieldValue(fields, "trailer") !== undefined || isGrpc(fields);
}

export function withoutLength<T extends { fields: Fields; length: number | undefined }>(head: T): T {
  return { ...head, fields: withoutFields(head.fields, CONTENT_LENGTH), length: undefined };
}
