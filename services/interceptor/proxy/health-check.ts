/** Google Cloud's load balancers send traffic only to pods that answer `GET /` on the serving port with 200. */
import { isIP } from "node:net";
import type { Location } from "../../../shared/model/location.ts";
import { fieldValue } from "../http/fields.ts";
import type { RequestHead } from "../http/message.ts";
import { textResponse, type LocalReply } from "../http/responses.ts";

const PROBER = "GoogleHC/";

/** A probe goes straight to the pod's address. One that names a host, or has passed a gateway, is meant for an app. */
export function isHealthCheck({ method, target, fields }: RequestHead, { host }: Location): boolean {
  return (
    target === "/" &&
    method === "GET" &&
    fieldValue(fields, "user-agent")?.startsWith(PROBER) === true &&
    fieldValue(fields, "x-forwarded-for") === undefined &&
    isIP(host.replace(/^\[(.*)\]$/, "$1")) !== 0
  );
}

export function healthyResponse(): LocalReply {
  return textResponse(200, "ok");
}
