import { createdAt } from "../api/meta.ts";
import {
  DRAIN_ANNOTATION,
  ENVIRONMENTS_ANNOTATION,
  H2C_PORT_ANNOTATION,
  isAnnotated,
  MIRROR_PORT_CLOSED_ANNOTATION,
  NEXT_SELECTOR_ANNOTATION,
} from "../api/names.ts";
import type { NextSelector, SelectorSpec, Shard } from "../api/shard.ts";
import { findCondition } from "../kube/conditions.ts";
import { parseSelector, type Selector } from "../api/shard.ts";

/** A shard, this one included, as its Shard object describes it. */
export interface Peer {
  readonly name: string;
  /** Undefined if it cannot be read. Such a shard takes nothing and gives up nothing. */
  readonly selector: Selector | undefined;
  readonly priority: number;
  readonly pool: string;
  readonly createdAt: number;
  readonly ready: boolean;
  readonly draining: boolean;
  readonly alive: boolean;
  /** This shard's status lists the peer as dead, and this process has not seen it renew. After a restart it is still `alive`. */
  readonly presumedDead?: boolean;
  readonly proxy: { readonly namespace: string; readonly service: string };
  /** The proxy Service's port for HTTP/2, if it has one. */
  readonly h2cPort?: number | undefined;
  readonly knowsEnvironments?: boolean;
  readonly refusesGatewayCopies?: boolean;
}

export function toPeer(shard: Shard, alive: boolean): Peer {
  const { metadata, spec, status } = shard;
  return {
    name: metadata.name,
    selector: attempt(() => parseSelector(selectorInForce(shard))),
    priority: spec.priority ?? 0,
    pool: spec.pool?.trim() ?? "",
    createdAt: createdAt(shard),
    ready: findCondition(status?.conditions, "Ready")?.status === "True",
    draining:
      spec.drain === true || isAnnotated(shard, DRAIN_ANNOTATION) || metadata.deletionTimestamp !== undefined,
    alive,
    proxy: spec.proxy,
    h2cPort: parsePort(metadata.annotations?.[H2C_PORT_ANNOTATION]),
    knowsEnvironments: isAnnotated(shard, ENVIRONMENTS_ANNOTATION),
    refusesGatewayCopies: isAnnotated(shard, MIRROR_PORT_CLOSED_ANNOTATION),
  };
}

function parsePort(text: string | undefined): number | undefined {
  const port = Number(text);
  return Number.isInteger(port) && port > 0 && port <= 65_535 ? port : undefined;
}

/** While an upgrade waits for objects to leave, the upgrade's new selector applies. */
function selectorInForce({ metadata, spec }: Shard): SelectorSpec {
  const published = metadata.annotations?.[NEXT_SELECTOR_ANNOTATION];
  const next = published ? attempt(() => JSON.parse(published) as NextSelector | null) : undefined;
  return next && next.generation === metadata.generation ? next.selector : spec.selector;
}

/** A peer's Shard object may be malformed, and that must not stop this shard. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
