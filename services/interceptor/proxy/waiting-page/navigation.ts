import { fieldValue } from "../../http/fields.ts";
import type { RequestHead } from "../../http/message.ts";

/** Marks the page's own requests for news, and the answers that are the page. page.html has the same name. */
export const WAITING_PAGE_FIELD = "x-shardgate-waiting-page";

/**
 * Whether a person is looking at a browser that waits for this request. The page asks for news with OPTIONS, because its
 * last such request reaches the app, where a GET could use up a one-time link.
 */
export function wantsPage(request: RequestHead): boolean {
  return request.method === "OPTIONS"
    ? fieldValue(request.fields, WAITING_PAGE_FIELD) !== undefined
    : isNavigation(request);
}

function isNavigation({ method, upgrade, fields }: RequestHead): boolean {
  if (method !== "GET" || upgrade !== undefined) return false;
  const mode = fieldValue(fields, "sec-fetch-mode");
  if (mode !== undefined) return mode.toLowerCase() === "navigate";
  // Browsers send Sec-Fetch-Mode only over HTTPS and to localhost. Elsewhere, a navigation is known by asking for HTML
  // first. So do scripts that load a part of a page, and by default Java's HttpURLConnection.
  return (
    /^text\/html\s*(,|;(?!\s*q=0(\.0*)?\s*(,|$))|$)/i.test(fieldValue(fields, "accept") ?? "") &&
    fieldValue(fields, "x-requested-with")?.toLowerCase() !== "xmlhttprequest" &&
    !fieldValue(fields, "user-agent")?.startsWith("Java/")
  );
}
