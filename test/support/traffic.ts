import { once } from "node:events";
import {
  request as httpRequest,
  type Agent,
  type IncomingHttpHeaders,
  type IncomingMessage,
} from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../shared/runtime/log.ts";
import { waitFor } from "./wait.ts";

export interface RequestOptions {
  /** Sent as it is, without normalising. */
  path?: string;
  method?: string;
  headers?: Record<string, string | string[]>;
  body?: string | Buffer;
  /** The URL to connect to, if not the gateway's. */
  via?: string;
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Without an agent, each request has a connection of its own. */
  agent?: Agent;
}

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
  /** The body, if it is JSON. */
  json: any;
}

export async function send(url: string, host: string, options: RequestOptions = {}): Promise<Answer> {
  const { path = "/", method, headers, body, timeoutMs = 60_000, agent = false } = options;
  const signal = AbortSignal.any([
    AbortSignal.timeout(timeoutMs),
    ...(options.signal ? [options.signal] : []),
  ]);
  const outgoing = httpRequest(url, { path, method, headers: { host, ...headers }, agent, signal });
  const [response] = (await once(outgoing.on("error", () => {}).end(body), "response")) as [IncomingMessage];
  const text = await readText(response);
  return { status: response.statusCode ?? 0, headers: response.headers, text, json: parsed(text) };
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export interface LoadOptions extends RequestOptions {
  concurrency?: number;
  /** Each client's pause between an answer and its next request. */
  intervalMs?: number;
}

export interface LoadResult {
  total: number;
  /** A line for each request that failed or was not answered with a 2xx. */
  failures: string[];
  /** Answers by the echo app's name. */
  byApp: Record<string, number>;
}

/** Clients that send requests until they are stopped. */
export class Load {
  readonly result: LoadResult = { total: 0, failures: [], byApp: {} };
  readonly #clients: Promise<void>[];
  #stopped = false;

  constructor(request: () => Promise<Answer>, { concurrency = 2, intervalMs = 20 }: LoadOptions) {
    this.#clients = Array.from({ length: concurrency }, async () => {
      while (!this.#stopped) {
        await this.#record(request());
        await sleep(intervalMs);
      }
    });
  }

  /** Waits until `count` further requests have ended. */
  async more(count: number): Promise<void> {
    const target = this.result.total + count;
    await waitFor(() => this.result.total >= target);
  }

  /** Stops sending, and waits for the open requests to end. */
  async stop(): Promise<LoadResult> {
    this.#stopped = true;
    await Promise.all(this.#clients);
    return this.result;
  }

  async #record(answer: Promise<Answer>): Promise<void> {
    const { failures, byApp } = this.result;
    try {
      const { status, text, json } = await answer;
      if (status < 200 || status >= 300) throw new Error(`${status} ${text.trim().slice(0, 200)}`);
      if (json?.app) byApp[json.app] = (byApp[json.app] ?? 0) + 1;
    } catch (error) {
      failures.push(`${new Date().toISOString()} ${messageOf(error)}`);
    }
    this.result.total++;
  }
}
