import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { backoff, monotonic, pause } from "../runtime/clock.ts";
import type { Credentials } from "./credentials.ts";
import { KubeError } from "./error.ts";

export interface ApiRequest {
  readonly method: string;
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string;
  /** How long the connection may stay silent, before or during the answer. */
  readonly silenceMs: number;
  readonly signal?: AbortSignal | undefined;
}

const CREDENTIALS_TTL_MS = 60_000;
const MAX_ATTEMPTS = 5;

/** Sends HTTP requests to the API server. It keeps connections alive, refreshes credentials, and retries only what is safe to repeat. */
export class Transport {
  readonly #credentials: Credentials;
  readonly #userAgent: string;
  readonly #http: typeof http | typeof https;
  readonly #agent: http.Agent;
  #options: { value: RequestOptions; expires: number } | undefined;

  constructor(credentials: Credentials, userAgent: string) {
    this.#credentials = credentials;
    this.#userAgent = userAgent;
    this.#http = credentials.server.protocol === "http:" ? http : https;
    this.#agent = new this.#http.Agent({ keepAlive: true, keepAliveMsecs: 15_000, maxFreeSockets: 32 });
  }

  /** Resolves with a 2xx answer whose body is still to be read. Any other answer is thrown as a KubeError. */
  async send(request: ApiRequest): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.#attempt(request);
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;

      const error = KubeError.fromResponse(status, await text(response));
      if (status === 401 && attempt === 1) {
        this.#options = undefined;
      } else if (status === 429 && attempt < MAX_ATTEMPTS) {
        const asked = Math.min(Number(response.headers["retry-after"]) || 0, 10) * 1000;
        await pause(asked + backoff(attempt, 200, 2000), request.signal);
      } else {
        throw error;
      }
    }
  }

  close(): void {
    this.#agent.destroy();
  }

  async #attempt(request: ApiRequest): Promise<IncomingMessage> {
    const { method, path, body, contentType = "application/json", silenceMs, signal } = request;
    const { server } = this.#credentials;
    const options = await this.#requestOptions();
    signal?.throwIfAborted();

    const headers: http.OutgoingHttpHeaders = { accept: "application/json", "user-agent": this.#userAgent };
    const payload = body === undefined ? undefined : JSON.stringify(body);
    if (payload !== undefined) {
      headers["content-type"] = contentType;
      // Node gives a DELETE's body no length by itself, and the server would then ignore its preconditions.
      headers["content-length"] = Buffer.byteLength(payload);
    }
    return new Promise((resolve, reject) => {
      const outgoing = this.#http.request(server, {
        agent: this.#agent,
        ...options,
        method,
        path: server.pathname.replace(/\/$/, "") + path,
        headers: Object.assign(headers, options.headers),
        timeout: silenceMs,
      });
      // The `signal` option is not used, because it would tie the pooled socket, and so later requests, to this signal.
      const abort = (): void => void outgoing.destroy(signal?.reason as Error);
      signal?.addEventListener("abort", abort, { once: true });
      outgoing.on("close", () => signal?.removeEventListener("abort", abort));
      outgoing.on("timeout", () =>
        outgoing.destroy(new Error(`the API server was silent for ${silenceMs / 1000} s`)),
      );
      let answered = false;
      outgoing.on("response", (response) => {
        answered = true;
        resolve(response);
      });
      outgoing.on("error", (error: NodeJS.ErrnoException) => {
        // The server closed an idle connection just as we used it. Writes carry preconditions, so repeating is safe.
        const stale = outgoing.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        if (stale && !answered) resolve(this.#attempt(request));
        else reject(error);
      });
      outgoing.end(payload);
    });
  }

  async #requestOptions(): Promise<RequestOptions> {
    if (!this.#options || this.#options.expires < monotonic()) {
      this.#options = {
        value: await this.#credentials.requestOptions(),
        expires: monotonic() + CREDENTIALS_TTL_MS,
      };
    }
    return this.#options.value;
  }
}
