import { type ClientRequest, sanitizeRequest } from "../../../shared/model/client-request.ts";
import { clientAddress } from "../http/client-address.ts";
import { fieldValue } from "../http/fields.ts";
import type { RequestHead } from "../http/message.ts";

/** Says who sent a request, for the load stream. */
export function clientRequestOf(request: RequestHead): ClientRequest {
  const { method, target: path, fields } = request;
  const userAgent = fieldValue(fields, "user-agent") ?? "";
  // V8 makes a part of a string a view of the whole. The copy does not keep a long target or field alive.
  const client = sanitizeRequest({ method, path, userAgent, address: clientAddress(request) });
  return JSON.parse(JSON.stringify(client)) as ClientRequest;
}
