/** Apps that tie requests up. Port 8080 speaks HTTP/1.1 and 8081 HTTP/2. Only the path /ok gets a whole answer. */
import { createServer as createHttp2Server, type ServerHttp2Stream } from "node:http2";
import { createServer } from "node:net";

const LARGE = Buffer.alloc(256 * 1024);
const ANSWERS: Record<string, string | Buffer> = {
  "/large": Buffer.from(`HTTP/1.1 200 OK\r\n\r\n${"x".repeat(768 * 1024)}`),
  "/ok": "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
  "/half": `HTTP/1.1 200 OK\r\nX: ${"x".repeat(120_000)}`,
  "/tunnel": "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
};

createServer((socket) => {
  socket.on("error", () => {});
  socket.once("data", (data) => {
    const path = data.toString("latin1", 0, 20).split(" ")[1]!;
    if (path === "/unread") socket.pause();
    else socket.write(ANSWERS[path] ?? "");
  });
}).listen({ port: 8080, backlog: 4096 });

createHttp2Server({
  maxSessionMemory: 10_000,
  maxHeaderListPairs: 10_000,
  settings: { maxHeaderListSize: 1 << 20 },
})
  .on("stream", (stream: ServerHttp2Stream, headers) => {
    stream.on("error", () => {});
    if (headers[":path"] === "/large") stream.write(LARGE);
  })
  .listen(8081);
