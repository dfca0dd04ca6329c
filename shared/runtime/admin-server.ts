import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Logger } from "./log.ts";

export type AdminHandler = (request: IncomingMessage, response: ServerResponse) => void | Promise<void>;

/** Handlers by path. One whose path ends in a slash takes everything below it. */
export type AdminRoutes = Readonly<Record<string, AdminHandler>>;

/** Serves a few GET endpoints on a port of their own. Resolves once listening; closes when the signal aborts. */
export async function serveAdmin(
  port: number,
  routes: AdminRoutes,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const answer = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
    const [path = ""] = (request.url ?? "").split("?");
    const handler = Object.entries(routes).find(([at]) =>
      at.endsWith("/") ? path.startsWith(at) : path === at,
    )?.[1];
    if (!handler) response.writeHead(404).end("not found\n");
    else if (request.method !== "GET" && request.method !== "HEAD")
      response.writeHead(405, { allow: "GET, HEAD" }).end();
    else await handler(request, response);
  };
  const server = createServer((request, response) => {
    answer(request, response).catch((err: unknown) => {
      log.error({ err, url: request.url }, "admin request failed");
      response.destroy();
    });
  });
  server.listen({ port, signal });
  signal.addEventListener("abort", () => server.closeAllConnections(), { once: true });
  await once(server, "listening");
}

/** `/livez` and `/readyz`. `whyNotReady` gives undefined when the process is ready. */
export function probes(whyNotReady: () => string | undefined): AdminRoutes {
  return {
    "/livez": (_request, response) => void response.end("ok\n"),
    "/readyz": (_request, response) => {
      const reason = whyNotReady();
      response.writeHead(reason === undefined ? 200 : 503).end(`${reason ?? "ok"}\n`);
    },
  };
}
