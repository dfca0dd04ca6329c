import type { EnvironmentStatus } from "../api/environment.ts";
import type { Key, Problem } from "../api/meta.ts";
import type { RouteObject } from "../api/route-object.ts";
import type { RouteResource } from "../api/route-resource.ts";
import type { Environment } from "./environment.ts";
import type { SpecVersion } from "./last-valid-spec.ts";

/** The result of parsing a route object's spec and checking its hosts. */
export interface ParsedSpec {
  /** The last valid spec, so that a faulty edit does not stop the app's traffic. Undefined if none is known. */
  readonly route: RouteObject | undefined;
  /** What `route` was parsed from. */
  readonly version: SpecVersion | undefined;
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
  /** The Environment that wakes it and puts it to sleep. Undefined too while that is refused, unowned or being deleted. */
  readonly environment?: Environment | undefined;
  readonly environmentStatus?: EnvironmentStatus | undefined;
}

/** The route objects that one shard serves. */
export interface ServedRoutes {
  served(key: Key): ServedRoute | undefined;
  allServed(): IteratorObject<ServedRoute>;
  onChange(
    listener: (key: Key, now: ServedRoute | undefined, before: ServedRoute | undefined) => void,
  ): unknown;
}
