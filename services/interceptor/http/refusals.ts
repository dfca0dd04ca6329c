/** Every answer that the interceptor gives in the app's place, by the reason under which it is counted. */
export const REFUSALS = {
  malformed: { status: 400, text: "The request is not valid HTTP." },
  no_route: { status: 404, text: "No route matches this request." },
  misconfigured: { status: 500, text: "The route is misconfigured. The interceptor's log says how." },
  app_failed: { status: 502, text: "The app closed the connection or gave an invalid answer." },
  route_full: { status: 503, text: "Too many requests are waiting for this app." },
  namespace_full: { status: 503, text: "Too many requests are waiting for this app's namespace." },
  interceptor_full: { status: 503, text: "Too many requests are waiting." },
  memory_full: {
    status: 503,
    text: "The requests for this app's namespace take too much of the proxy's memory.",
  },
  readiness_timeout: { status: 504, text: "The app did not become ready in time." },
  connect_timeout: { status: 504, text: "The app accepted no connection in time." },
  response_header_timeout: { status: 504, text: "The app did not answer in time." },
  request_timeout: { status: 504, text: "The request took longer than its route allows." },
  loop: {
    status: 508,
    text: "The request has passed too many proxies. The route's Service may lead back to it.",
  },
} as const;

export type Refusal = keyof typeof REFUSALS;

/** Recorded, never sent: the client left before there was an answer. The number is nginx's. */
export const CLIENT_LEFT = 499;
