/**
 * Works round two cases where node:http2 is stricter than the protocol. Both rely on Node's internals, and are tested.
 */
import { type ClientHttp2Session, constants, type OutgoingHttpHeaders } from "node:http2";

const MAX_STATUS = 599;

/**
 * On a GOAWAY with an error code, Node destroys the session and so the streams that the app has promised to finish.
 * This has it close the session as for any other GOAWAY. nghttp2 then fails only the streams that the app refused.
 */
export function surviveGoAway(session: ClientHttp2Session): void {
  session.on("goaway", (code: number) => {
    if (code === constants.NGHTTP2_NO_ERROR) return;
    // Node calls `destroy` straight after this event.
    session.destroy = () => {
      Reflect.deleteProperty(session, "destroy");
      session.close();
    };
  });
}

/**
 * Node refuses to send a status above 599. Given headers as a list, it checks the status as a number and sends it
 * as a string, so one that differs between the two gets through.
 */
export function withAnyStatus(headers: OutgoingHttpHeaders): OutgoingHttpHeaders {
  if (Number(headers[":status"]) <= MAX_STATUS) return headers;
  const { ":status": status, ...fields } = headers;
  const disguised = { valueOf: () => MAX_STATUS, toString: () => String(status) };
  return [":status", disguised, ...Object.entries(fields).flat()] as unknown as OutgoingHttpHeaders;
}
