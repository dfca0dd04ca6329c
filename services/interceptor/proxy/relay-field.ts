/** The field of a relayed request: `X-Shardgate-Relay: <namespace>, <first shard>, <second shard>, ...`. */
import type { Relay } from "../control/relay/relay.ts";
import { fieldValue, listOf, withoutFields } from "../http/fields.ts";
import type { Fields } from "../http/message.ts";

const RELAY_FIELD = "x-shardgate-relay";
const RELAY_FIELDS = new Set([RELAY_FIELD]);

/** A client can send the field too. That gains it nothing, because the field only ever causes refusals. */
export interface Via {
  /** Only a route object of this namespace may answer. */
  readonly namespace: string;
  /** The shards that have relayed the request. */
  readonly shards: readonly string[];
}

export function parseVia(fields: Fields): Via | undefined {
  const value = fieldValue(fields, RELAY_FIELD);
  if (value === undefined) return undefined;
  const [namespace = "", ...shards] = listOf(value);
  return { namespace, shards };
}

/** Replaces the field for the next shard, or removes it for an app. */
export function withVia(fields: string[], via: Via | undefined, relay: Relay | undefined): string[] {
  const others = via === undefined ? fields : withoutFields(fields, RELAY_FIELDS);
  if (relay?.hop === undefined) return others;
  const value = [relay.object.namespace, ...(via?.shards ?? []), relay.hop.from].join(", ");
  return [...others, "X-Shardgate-Relay", value];
}
