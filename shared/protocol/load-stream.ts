/**
 * The stream from an interceptor to a scaler: one JSON object per line, in answer to `GET /load`.
 *
 * Interceptors and scalers of different releases meet during every upgrade, so a reader skips fields and
 * message types that it does not know. The version changes only when a known field changes its meaning.
 */
import * as z from "zod";
import { sanitizeRequest } from "../model/client-request.ts";

export const LOAD_PATH = "/load";
export const LOAD_VERSION = 1;
export const REPORT_INTERVAL_MS = 1000;
export const MAX_LINE_LENGTH = 4096;

/** This many fit in a line, even with the longest names. */
export const PODS_PER_LINE = 10;

const key = z.string().min(1);
const amount = z.number().min(0).max(Number.MAX_SAFE_INTEGER);
const client = z
  .object({ method: z.string(), path: z.string(), userAgent: z.string(), address: z.string() })
  .transform(sanitizeRequest)
  .optional();

/** The requests that have reached one pod, and the age of the oldest. The name is empty if the pod is not known. */
const podRequests = z.object({ name: z.string(), open: amount, oldestMs: amount });

const schemas = {
  /** Opens the stream. A sample of every route that has ever had a request follows. `scaleIn` promises `pods` messages. */
  hello: z.object({ type: z.literal("hello"), version: z.number(), scaleIn: z.boolean().optional() }),
  /** Sent at once for the first request after a quiet interval, and for the first held one. `client` sent it. */
  wake: z.object({ type: z.literal("wake"), key, held: amount, client }),
  /** One route's load. A route without a sample had none. */
  sample: z.object({
    type: z.literal("sample"),
    key,
    /** The time that `arrivals` and `busyMs` cover, ending now. */
    spanMs: amount,
    arrivals: amount,
    /** Open requests integrated over the span: two requests open for 300 ms each make 600. */
    busyMs: amount,
    /** Requests in progress now, held ones included. */
    open: amount,
    held: amount,
    /** The time since a request was last open. */
    idleMs: amount,
    /** Who sent the latest request. It may be left out if that is the same as in the last message. */
    client,
  }),
  /** Where one route's requests are. It holds until the route's next one, and is sent at once for a new scale-in order. */
  pods: z.object({
    type: z.literal("pods"),
    key,
    pods: z.array(podRequests),
    /** Set if the list goes on in the next message. */
    more: z.boolean().optional(),
    /** The id of the scale-in order that the interceptor obeys. */
    order: amount.optional(),
  }),
  /** Ends each round of samples, even an empty one, so that a scaler can tell idle routes from a silent interceptor. */
  tick: z.object({ type: z.literal("tick") }),
  /** The interceptor has finished its last request and is exiting. */
  bye: z.object({ type: z.literal("bye") }),
};

export type LoadMessage = z.infer<(typeof schemas)[keyof typeof schemas]>;
export type LoadSample = z.infer<typeof schemas.sample>;

export type PodRequests = z.infer<typeof podRequests>;

export class LoadStreamError extends Error {
  override name = "LoadStreamError";
}

export function encodeMessage(message: LoadMessage): string {
  return `${JSON.stringify(message)}\n`;
}

/** Turns the chunks of one stream into messages. After it has thrown, the stream must be dropped. */
export class LoadDecoder {
  #partial = "";
  #greeted = false;

  *decode(chunk: string): Generator<LoadMessage> {
    const lines = (this.#partial + chunk).split("\n");
    this.#partial = lines.pop() ?? "";
    for (const line of lines) {
      const message = parseLine(line);
      if (message === undefined) continue;
      if (!this.#greeted) checkGreeting(message);
      this.#greeted = true;
      yield message;
    }
    checkLength(this.#partial);
  }
}

function parseLine(line: string): LoadMessage | undefined {
  checkLength(line);
  if (line.trim() === "") return undefined;
  let value: { type?: unknown } | null;
  try {
    value = JSON.parse(line) as typeof value;
  } catch (cause) {
    throw new LoadStreamError("the load stream has a line that is not JSON", { cause });
  }
  const type = value?.type;
  if (typeof type !== "string") throw new LoadStreamError("the load stream has a message without a type");
  if (!Object.hasOwn(schemas, type)) return undefined;
  const parsed = schemas[type as keyof typeof schemas].safeParse(value);
  if (parsed.success) return parsed.data;
  throw new LoadStreamError(`the load stream has a bad ${type}: ${z.prettifyError(parsed.error)}`);
}

function checkLength(line: string): void {
  if (line.length > MAX_LINE_LENGTH) {
    throw new LoadStreamError(`the load stream has a line of more than ${MAX_LINE_LENGTH} characters`);
  }
}

function checkGreeting(message: LoadMessage): void {
  if (message.type !== "hello") throw new LoadStreamError("the load stream does not start with hello");
  if (message.version !== LOAD_VERSION) {
    throw new LoadStreamError(
      `the interceptor speaks load stream version ${message.version} and this scaler ${LOAD_VERSION}; run both from one release`,
    );
  }
}
