import { once } from "node:events";
import { type IncomingMessage, request, type RequestOptions } from "node:http";
import { type ClientHttp2Session, connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { onCleanup, until } from "./lifetime.ts";

type Options = RequestOptions & { body?: string | Buffer };

export function open(port: number, host: string, { headers, ...options }: Options = {}) {
  return request({
    host: "127.0.0.1",
    port,
    agent: false,
    maxHeaderSize: 1 << 20,
    ...options,
    headers: { host, ...(headers as object) },
  });
}

export async function send(port: number, host: string, options: Options = {}) {
  const [response] = (await once(open(port, host, options).end(options.body), "response")) as [
    IncomingMessage,
  ];
  const body = await text(response);
  return { status: response.statusCode, headers: response.headers, trailers: response.trailers, body };
}

/** A connection for exact bytes. */
export function raw(port: number, first = "") {
  const socket = connect({ port, host: "127.0.0.1", noDelay: true });
  const client = {
    socket,
    text: "",
    write: (bytes: string) => void socket.write(bytes, "latin1"),
    /** Resolves with all that came, once the connection has closed. */
    closed: new Promise<string>((resolve) =>
      socket.on("close", () => resolve(client.text)),
    ) as Promise<string>,
    sees: (part: string) => until(() => client.text.includes(part)),
  };
  socket.on("data", (data) => (client.text += data.toString("latin1"))).on("error", () => {});
  onCleanup(() => socket.destroy());
  if (first) client.write(first);
  return client;
}

export function http2Session(port: number, options = {}) {
  const session = connectHttp2(`http://127.0.0.1:${port}`, options).on("error", () => {});
  onCleanup(() => session.destroy());
  return session;
}

export async function sendHttp2(
  session: ClientHttp2Session,
  host: string,
  headers: object = {},
  body?: string,
) {
  const stream = session.request({ ":authority": host, ...headers }, { endStream: body === undefined });
  if (body !== undefined) stream.end(body);
  let trailers = {};
  stream.on("trailers", (received) => (trailers = Object.fromEntries(Object.entries(received))));
  const [head] = await once(stream, "response");
  return { status: head[":status"], headers: head, body: await text(stream), trailers };
}
