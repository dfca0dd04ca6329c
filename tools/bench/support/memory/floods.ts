/** Floods of requests that each keep to every limit, but together would take gigabytes. `share` thins a flood out. */
import { connect as connectHttp2, type ClientHttp2Session } from "node:http2";
import { connect } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  END_HEADERS,
  END_STREAM,
  FRAME,
  frame,
  headerBlock,
  PREFACE,
} from "../../../../test/component/interceptor/support/http2-frames.ts";

type Flood = (address: { host: string; port: number }, share: number) => Promise<void>;

const COOKIE = `Cookie: ${"c".repeat(120_000)}`;
const get = (host: string, path = "/", fields = "") =>
  `GET ${path} HTTP/1.1\r\nHost: ${host}\r\n${fields}\r\n`;

function connections(count: number, text: string): Flood {
  const bytes = Buffer.from(text, "latin1");
  return async (address, share) => {
    for (let i = 0; i < count * share; i += 50) {
      const send = () =>
        new Promise((resolve) => connect(address).on("error", resolve).resume().write(bytes, resolve));
      await Promise.all(Array.from({ length: 50 }, send));
    }
  };
}

/** These clients neither read nor wait for their bytes to be taken. */
function stalledConnections(count: number, text: string): Flood {
  const bytes = Buffer.from(text, "latin1");
  return async (address, share) => {
    for (let i = 0; i < count * share; i++) {
      const socket = connect(address).pause();
      await new Promise((resolve) => socket.on("error", resolve).on("connect", resolve).write(bytes));
    }
  };
}

function streams(sessions: number, open: (session: ClientHttp2Session) => NodeJS.EventEmitter): Flood {
  return async ({ host, port }, share) => {
    for (let i = 0; i < sessions * share; i++) {
      const options = { maxSessionMemory: 10_000, settings: { initialWindowSize: 0 } };
      const session = connectHttp2(`http://${host}:${port}`, options).on("error", () => {});
      for (let j = 0; j < 1000 && !session.destroyed && !session.closed; j++) {
        open(session).on("error", () => {});
        await nextTurn();
      }
    }
  };
}

/** A thousand streams in 90 KB. The first puts a cookie of 4,000 bytes in the table, and each names it 30 times. */
function compressedCookies() {
  const request = headerBlock([
    [":method", "GET"],
    [":scheme", "http"],
    [":authority", "cold.test"],
    [":path", "/"],
  ]);
  const stored = `\x60\x7f\xa1\x1e${"c".repeat(4000)}`;
  const block = (i: number) => request + (i === 0 ? stored : "") + "\xbe".repeat(30);
  return (
    PREFACE +
    Array.from({ length: 1000 }, (_, i) =>
      frame(FRAME.headers, END_HEADERS | END_STREAM, 2 * i + 1, block(i)),
    ).join("")
  );
}

const UPLOAD = Buffer.alloc(256 * 1024);

export const FLOODS: Record<string, Flood> = {
  "held GETs with a 120 KB cookie": connections(9000, get("cold.test", "/", `${COOKIE}\r\n`)),
  "the same, at an app that never answers": connections(9000, get("http1.test", "/", `${COOKIE}\r\n`)),
  "heads of 30,000 fields": connections(1000, get("cold.test", "/", "ab:cd\r\n".repeat(30_000))),
  "request heads that never end": connections(9000, `GET / HTTP/1.1\r\n${COOKIE}`),
  "response heads that never end": connections(9000, get("http1.test", "/half")),
  "pipelines of 1,900 requests": connections(1500, get("cold.test").repeat(1900)),
  "uploads that the app does not read": stalledConnections(
    1500,
    `PUT /unread HTTP/1.1\r\nHost: http1.test\r\nContent-Length: ${2 ** 30}\r\n\r\n${"x".repeat(768 * 1024)}`,
  ),
  "answers that the client does not read": stalledConnections(1500, get("http1.test", "/large")),
  "HTTP/2 uploads that the app does not read": streams(12, (session) =>
    session.request({ ":authority": "http2.test", ":method": "POST" }).end(UPLOAD),
  ),
  "HTTP/2 answers that the client does not read": streams(12, (session) =>
    session.request({ ":authority": "http2.test", ":path": "/large" }),
  ),
  "HTTP/2 cookies of 120 KB, compressed to 30 bytes": connections(100, compressedCookies()),
  "idle HTTP/2 connections": connections(15_000, PREFACE),
  "idle WebSockets": connections(
    9000,
    get("http1.test", "/tunnel", "Connection: upgrade\r\nUpgrade: websocket\r\n"),
  ),
};
