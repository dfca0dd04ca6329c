/** The benchmarks' app. Port 8080 answers any GET with 1 KiB, as cheaply as it can. Port 8081 moves large bodies slowly, and keeps no connection. */
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import { chunksOf, readSlowly } from "./bodies.ts";

const ANSWER = Buffer.from(
  `HTTP/1.1 200 OK\r\nDate: ${new Date().toUTCString()}\r\nContent-Type: text/plain\r\nContent-Length: 1024\r\n\r\n${"x".repeat(1024)}`,
);

createServer({ noDelay: true }, (socket) => {
  socket.on("error", () => {}).on("data", (data) => data.includes("\r\n\r\n") && socket.write(ANSWER));
}).listen({ port: 8080, backlog: 4096 });

createHttpServer((request, response) => {
  response.setHeader("connection", "close");
  if (request.method === "PUT") void readSlowly(request).then((bytes) => response.end(String(bytes)));
  else void pipeline(chunksOf(Number(request.url?.slice(1))), response);
}).listen(8081);
