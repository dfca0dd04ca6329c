import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { type Downstream, NO_FIELDS } from "../http/message.ts";
import { textResponse, type LocalReply } from "../http/responses.ts";
import { type Refusal, REFUSALS } from "../http/refusals.ts";

export function answer(client: Downstream, { head, body }: LocalReply): void {
  client.respond(head);
  if (!head.bodyless) client.write(body);
  client.end(NO_FIELDS);
}

export function refusalResponse(refusal: Refusal, { holding }: InterceptorSettings): LocalReply {
  const { status, text } = REFUSALS[refusal];
  const retryAfter =
    status === 503 ? ["Retry-After", String(Math.ceil(holding.retryAfter / 1000))] : NO_FIELDS;
  return textResponse(status, text, retryAfter);
}
