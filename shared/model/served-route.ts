import type { Key, Problem } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { RouteResource } from "../api/route-resource.ts";

/** What a shard makes of an object's spec. */
export interface ParsedSpec {
  /** The last spec that parsed, so that a faulty edit does not take an app off the air. Undefined if its hosts are not allowed. */
  readonly route: RouteObject | undefined;
  /** What is wrong with the present spec. */
  readonly problem: Problem | undefined;
}

/** A route object whose traffic this shard forwards. */
export interface ServedRoute {
  readonly resource: RouteResource;
  /** Stays the same object until the spec or the annotations change. */
  readonly route: RouteObject;
  /** False while the object waits for its first claim, and while it drains after a handover. */
  readonly owned: boolean;
}

/** The route objects that one shard serves. */
export interface ServedRoutes {
  served(key: Key): ServedRoute | undefined;
  allServed(): IteratorObject<ServedRoute>;
  onChange(
    listener: (key: Key, now: ServedRoute | undefined, before: ServedRoute | undefined) => void,
  ): unknown;
}
