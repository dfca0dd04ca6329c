/**
 * What interceptors tell each other about slots: one JSON object per line, over TCP. The side that dials sends one
 * line, and from then on only reads.
 *
 * An interceptor believes only streams that it has dialled itself, at addresses that Kubernetes gave it. Whoever else
 * reaches the port can read, but can neither take a slot nor block one. Releases meet in every upgrade, so a reader
 * skips the fields and message types that it does not know.
 */
import type { Socket } from "node:net";
import * as z from "zod";

const MAX_LINE_LENGTH = 256 * 1024;

const roster = z.array(z.object({ address: z.string(), port: z.number(), ready: z.boolean() }));
export type Roster = z.infer<typeof roster>;

export function keyOf({ address, port }: Roster[number]): string {
  return `${address} ${port}`;
}

const schemas = {
  /** Asks for the stream. The answering side then reads that shard's interceptors in turn. */
  read: z.object({ type: z.literal("read"), shard: z.string(), id: z.string() }),
  /** Asks for the shard's interceptors. Other shards do so, because they may not read its EndpointSlices. */
  list: z.object({ type: z.literal("list") }),
  roster: z.object({ type: z.literal("roster"), interceptors: roster }),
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
  /** The slot of the ticket `id` goes to a waiting ticket of the process `to`, if that can use it at once. */
  handover: z.object({ type: z.literal("handover"), id: z.number(), to: z.string(), ticket: z.number() }),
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
export type TicketMessage = z.infer<(typeof schemas)["ticket" | "handover" | "done"]>;

export function encode(messages: readonly SlotMessage[]): string {
  return messages.map((message) => `${JSON.stringify(message)}\n`).join("");
}

/** Calls back with each message that arrives. A line that is none, or is too long, ends the connection. */
export function readMessages(socket: Socket, onMessage: (message: SlotMessage) => void): void {
  let partial = "";
  socket.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop()!;
    if (partial.length > MAX_LINE_LENGTH) return void socket.destroy();
    let messages: SlotMessage[];
    try {
      messages = lines.flatMap(decode);
    } catch {
      return void socket.destroy();
    }
    for (const message of messages) if (!socket.destroyed) onMessage(message);
  });
}

function decode(line: string): SlotMessage | never[] {
  const value = JSON.parse(line) as { type: keyof typeof schemas };
  return Object.hasOwn(schemas, value.type) ? schemas[value.type].parse(value) : [];
}
