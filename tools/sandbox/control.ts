import { once } from "node:events";
import { realpathSync } from "node:fs";
import { createServer, request, type ClientRequest, type IncomingMessage, type Server } from "node:http";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { messageOf } from "../../shared/runtime/log.ts";
import type { Layout } from "./layout.ts";
import type { Controllable } from "./program.ts";
import { splice } from "./splice.ts";

export type Command =
  | { action: "ping" | "shutdown" }
  /** `target` is a control-plane program's name, or a pod's `namespace/name`. */
  | { action: "signal" | "stop" | "start"; target: string; signal?: NodeJS.Signals };

/** The way into a running sandbox, on a Unix socket: POST takes a command, CONNECT opens a tunnel. */
export function controlServer(find: (target: string) => Controllable | undefined, end: () => void): Server {
  const execute = async (command: Command): Promise<void> => {
    if (command.action === "shutdown") setImmediate(end);
    if (!("target" in command)) return;
    const target = find(command.target);
    if (!target) throw new Error(`the sandbox runs no ${command.target}`);
    await target[command.action](command.signal ?? "SIGTERM");
  };
  return createServer((incoming, response) => {
    text(incoming)
      .then((body) => execute(JSON.parse(body) as Command))
      .then(
        () => response.end(),
        (error: unknown) => response.writeHead(400).end(messageOf(error)),
      );
  }).on("connect", ({ url }: IncomingMessage, client: Socket) => {
    const [host, port] = url!.split(":");
    client.on("error", () => {});
    if (!(Number(port) > 0 && Number(port) < 65536)) return void client.destroy();
    const upstream = connect({ host, port: Number(port), noDelay: true });
    const refuse = (error: Error): void => void client.end(`HTTP/1.1 502 ${error.message}\r\n\r\n`);
    upstream.once("error", refuse).once("connect", () => {
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      splice(client, upstream.off("error", refuse));
    });
  });
}

/** Begins a request to the control socket of a running sandbox. */
function call(layout: Layout, method: string, path?: string): ClientRequest {
  return request({ socketPath: realpathSync(layout.control), method, path, agent: false });
}

export async function send(layout: Layout, command: Command): Promise<void> {
  const outgoing = call(layout, "POST").end(JSON.stringify(command));
  const [response] = (await once(outgoing, "response")) as [IncomingMessage];
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(body);
}

export function isRunning(layout: Layout): Promise<boolean> {
  return send(layout, { action: "ping" }).then(
    () => true,
    () => false,
  );
}

/** Connects to `host:port` inside the sandbox. The host is a pod's or Service's IP address or DNS name. */
export async function tunnel(layout: Layout, address: string): Promise<Socket> {
  const outgoing = call(layout, "CONNECT", address).end();
  const [response, socket, head] = (await once(outgoing, "connect")) as [IncomingMessage, Socket, Buffer];
  if (response.statusCode !== 200) {
    socket.destroy();
    throw new Error(`${address}: ${response.statusMessage}`);
  }
  socket.unshift(head);
  return socket;
}
