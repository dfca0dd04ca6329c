/** An interceptor's admin port answers this path, followed by a route object's key, with a report or with 404. */
export const ROUTE_REPORT_PATH = "/routes/";

/** What one interceptor knows of a route object that it serves. */
export interface RouteReport {
  readonly uid: string;
  readonly generation: number;
  /** The id of the split that the interceptor applies to the route object. */
  readonly split?: string | undefined;
  /** Set if the route object is a mirror in that split, and so answers none of its requests. */
  readonly mirror?: true | undefined;
  /** Open requests. These include held ones and, unlike in the load stream, those for static routes. */
  readonly open: number;
  /** The time since such a request was last open, or since the interceptor began to serve the route object. */
  readonly idleMs: number;
}
