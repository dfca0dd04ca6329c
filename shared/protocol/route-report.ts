/** What an interceptor says of one route object. */
export interface RouteReport {
  readonly uid: string;
  readonly generation: number;
  /** The id of the split that it applies. */
  readonly split?: string | undefined;
  /** Held and open requests. */
  readonly open: number;
  readonly idleMs: number;
}
