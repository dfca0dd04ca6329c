/**
 * The benchmarks' app.
 * Port 8080 answers a GET of /large with 100 KiB and any other with 1 KiB, as cheaply as it can.
 * Port 8081 moves large bodies slowly, and keeps no connection.
 */
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import { chunksOf, readSlowly } from "./bodies.ts";

const [SMALL, LARGE] = [1024, 100 * 1024].map((bytes) =>
  Buffer.from(
    `HTTP/1.1 200 OK\r\nDate: ${new Date().toUTCString()}\r\nContent-Type: text/plain\r\nContent-Length: ${bytes}\r\n\r\n${"x".repeat(bytes)}`,
  ),
) as [Buffer, Buffer];

createServer({ noDelay: true }, (socket) => {
  socket.on("error", () => {});
  socket.on(
    "data",
    (data) => data.includes("\r\n\r\n") && socket.write(data.includes("/large") ? LARGE : SMALL),
  );
}).listen({ port: 8080, backlog: 4096 });

createHttpServer((request, response) => {
  response.setHeader("connection", "close");
  if (request.method === "PUT") void readSlowly(request).then((bytes) => response.end(String(bytes)));
  else void pipeline(chunksOf(Number(request.url?.slice(1))), response);
}).listen(8081);
