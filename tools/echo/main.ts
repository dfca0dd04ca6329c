// The sample app, image shardgate/echo. It describes each request that it gets, and echoes WebSocket and gRPC messages.
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import {
  createServer as createH2cServer,
  type Http2ServerRequest,
  type Http2ServerResponse,
  type Http2Session,
} from "node:http2";
import type { Server } from "node:net";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { WebSocketServer } from "ws";

const MAX_DELAY_MS = 3_600_000;
const { APP_NAME: app = "echo", HOSTNAME: pod, PROTOCOL, NEXT_URL, START_DELAY_MS = "0" } = process.env;

/** The requests in progress, the most that there have ever been, and for how long there has been any. */
const load = { open: 0, peak: 0, busyMs: 0 };
let changedAt = 0;

function countOpen(change: number): void {
  const now = performance.now();
  if (load.open > 0) load.busyMs += now - changedAt;
  changedAt = now;
  load.open += change;
  load.peak = Math.max(load.peak, load.open);
}

async function describe(
  request: IncomingMessage | Http2ServerRequest,
  response: ServerResponse | Http2ServerResponse,
): Promise<void> {
  const startedAt = performance.now();
  const { method, url = "/", headers } = request;
  const query = new URLSearchParams(url.split("?")[1]);
  const [delay, status] = [Number(query.get("delay")), Number(query.get("status"))];
  if (delay > 0) await sleep(Math.min(delay, MAX_DELAY_MS));
  if (headers["content-type"]?.startsWith("application/grpc")) return echoGrpc(request, response);
  let bodyBytes = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) bodyBytes += chunk.length;

  if (query.has("events")) return sendEvents(response, Number(query.get("events")));
  const next: unknown = NEXT_URL && (await (await fetch(NEXT_URL)).json());
  if (status >= 200 && status < 600) response.statusCode = status;
  if (!server.listening && request.httpVersionMajor === 1) response.setHeader("connection", "close");
  response.setHeader("content-type", "application/json");
  const extra = query.has("load") && {
    load: { ...load, at: changedAt, ownMs: performance.now() - startedAt },
  };
  response.end(`${JSON.stringify({ app, pod, method, url, headers, bodyBytes, next, ...extra })}\n`);
}

async function echoGrpc(...[request, response]: Parameters<typeof describe>): Promise<void> {
  response.setHeader("content-type", "application/grpc");
  response.addTrailers({ "grpc-status": "0" });
  await pipeline(request, response);
}

/** Sends one server-sent event a second. */
async function sendEvents(response: ServerResponse | Http2ServerResponse, count: number): Promise<void> {
  response.setHeader("content-type", "text/event-stream");
  await pipeline(async function* (): AsyncGenerator<string> {
    for (let i = 0; i < count; i++) {
      if (i > 0) await sleep(1000);
      yield `data: ${i}\n\n`;
    }
  }, response);
}

function answer(...[request, response]: Parameters<typeof describe>): void {
  countOpen(1);
  describe(request, response)
    .catch(() => response.destroy())
    .finally(() => countOpen(-1));
}

function http1(): Server {
  let sockets: Promise<WebSocketServer> | undefined;
  return createServer({ keepAliveTimeout: 120_000, requestTimeout: 0 }, answer).on(
    "upgrade",
    (request, socket, head) => {
      socket.on("error", () => {});
      // The library is loaded on first use, which keeps cold starts short.
      sockets ??= import("ws").then(({ WebSocketServer }) => new WebSocketServer({ noServer: true }));
      void sockets.then((webSockets) =>
        webSockets.handleUpgrade(request, socket, head, (webSocket) => {
          webSocket.on("error", () => {}).on("message", (data, binary) => webSocket.send(data, { binary }));
        }),
      );
    },
  );
}

function h2c(): Server {
  const sessions = new Set<Http2Session>();
  process.once("SIGTERM", () => sessions.forEach((session) => session.close()));
  return createH2cServer(answer).on("session", (session) => {
    sessions.add(session.once("close", () => sessions.delete(session)));
  });
}

await sleep(Number(START_DELAY_MS));
const server = (PROTOCOL === "h2c" ? h2c() : http1()).listen(8080, "0.0.0.0");
process.once("SIGTERM", () => server.close(() => process.exit()));
