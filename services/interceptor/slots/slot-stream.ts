/**
 * What interceptors tell each other about slots: one JSON object per line, in answer to `GET /slots?shard=…&id=…`.
 *
 * An interceptor believes only streams that it has dialled itself, at addresses that Kubernetes gave it. Whoever else
 * reaches the port can read, but can neither take a slot nor block one. Releases meet in every upgrade, so a reader
 * skips the fields and message types that it does not know.
 */
import { z } from "zod";

export const SLOTS_PATH = "/slots";
/** Answers with the shard's interceptors, for other shards, which may not read its EndpointSlices. */
export const ROSTER_PATH = "/roster";

export const roster = z.array(z.object({ address: z.string(), port: z.number(), ready: z.boolean() }));
export type Roster = z.infer<typeof roster>;

export function keyOf({ address, port }: Roster[number]): string {
  return `${address} ${port}`;
}

const schemas = {
  /** Opens the stream, with the id of the sender's process. All of its tickets follow. */
  hello: z.object({ type: z.literal("hello"), id: z.string() }),
  /** A request that waits or, with `pod`, claims a slot there. `arrivedAt` is a Unix time in milliseconds. */
  ticket: z.object({
    type: z.literal("ticket"),
    id: z.number(),
    queue: z.string(),
    arrivedAt: z.number(),
    pod: z.string().optional(),
  }),
  done: z.object({ type: z.literal("done"), id: z.number() }),
  /** Asks for an `ack`. */
  ask: z.object({
    type: z.literal("ask"),
    at: z.number(),
    /** Whether the sender serves a limited app together with the reader's shard. */
    needed: z.boolean(),
    /** The interceptors of that shard that the sender does not hear. */
    silent: z.array(z.string()),
  }),
  /** The sender has read the reader's stream up to the `ask` with this time. */
  ack: z.object({ type: z.literal("ack"), at: z.number() }),
  /** The sender has finished its last request and is exiting. */
  bye: z.object({ type: z.literal("bye") }),
};

export type SlotMessage = z.infer<(typeof schemas)[keyof typeof schemas]>;
export type TicketMessage = z.infer<typeof schemas.ticket | typeof schemas.done>;

export function encode(messages: readonly SlotMessage[]): string {
  return messages.map((message) => `${JSON.stringify(message)}\n`).join("");
}

/** Returns undefined for a type of a later release, and throws for anything else that is not a message. */
export function decode(line: string): SlotMessage | undefined {
  const value = JSON.parse(line) as { type: keyof typeof schemas };
  return Object.hasOwn(schemas, value.type) ? schemas[value.type].parse(value) : undefined;
}
