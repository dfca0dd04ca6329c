import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createHttp2Server, type ServerHttp2Stream } from "node:http2";
import { type AddressInfo, createServer as createTcpServer, type Server, type Socket } from "node:net";
import { buffer } from "node:stream/consumers";
import { onCleanup } from "./lifetime.ts";

export async function listen<S extends Server>(server: S, { port = 0, host = "127.0.0.1" } = {}) {
  const sockets = new Set<Socket>();
  const app = { server, sockets, host, port, connections: 0 };
  server.on("connection", (socket: Socket) => {
    app.connections++;
    sockets.add(socket.on("error", () => {}).on("close", () => sockets.delete(socket)));
  });
  await once(server.listen({ port, host, backlog: 4096 }), "listening");
  onCleanup(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  app.port = (server.address() as AddressInfo).port;
  return app;
}

export function httpApp(handler: (...args: Parameters<RequestListener>) => unknown, address = {}) {
  return listen(
    createServer({ maxHeaderSize: 1 << 20 }, (request, response) => void handler(request, response)),
    address,
  );
}

/** Answers its name, and keeps each request that it read to the end. */
export async function recordingApp(name = "app", address = {}) {
  const seen: { method: string; url: string; headers: any; trailers: any; body: string }[] = [];
  const app = await httpApp(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (body === undefined) return;
    const { method = "", url = "", headers, trailers } = request;
    seen.push({
      method,
      url,
      headers: { ...headers },
      trailers: { ...trailers },
      body: body.toString("latin1"),
    });
    response.end(name);
  }, address);
  return Object.assign(app, { seen });
}

export function http2App(handler: (stream: ServerHttp2Stream, headers: any) => unknown, options = {}) {
  const server = createHttp2Server(options);
  server.on(
    "stream",
    (stream: ServerHttp2Stream, headers) =>
      void handler(
        stream.on("error", () => {}),
        headers,
      ),
  );
  return listen(server);
}

/** Calls back with each read, as text. */
export function tcpApp(onData: (socket: Socket, text: string) => unknown) {
  return listen(
    createTcpServer((socket) => socket.on("data", (data) => void onData(socket, data.toString("latin1")))),
  );
}

/** An address that refuses connections. No other test binds this host, so the port stays free for us. */
export async function closedPort() {
  const { server, port, host } = await listen(createTcpServer(), {
    host: `127.${process.pid % 250}.${(process.pid >> 8) % 250}.9`,
  });
  await once(server.close(), "close");
  return { port, host };
}
