/** A load generator that costs less than the proxies that it measures. It takes a LoadPlan and prints a LoadReport. */
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import {
  END_HEADERS,
  END_STREAM,
  FRAME,
  frame,
  headerBlock,
  PREFACE,
} from "../../../../test/component/interceptor/support/http2-frames.ts";
import { quantile } from "../results.ts";

export interface LoadPlan {
  ip: string;
  port?: number;
  /** With `hosts`, a `#` in it stands for each number below that in turn. */
  host: string;
  hosts?: number;
  path?: string;
  connections: number;
  seconds: number;
  /** The rate over all connections. Without it, each sends its next request as soon as it has an answer. */
  perSecond?: number;
  /** Each request goes on a new connection. */
  reconnect?: boolean;
  /** Each connection speaks HTTP/2, and keeps this many streams open. */
  streams?: number;
}

export interface LoadReport {
  byStatus: Record<string, number>;
  p50: number;
  p99: number;
}

const plan: LoadPlan = JSON.parse(process.argv[2]!);
const { ip, port = 8080, host, hosts = 1, path = "/items/1?a=b", connections, perSecond } = plan;
const buffer = Buffer.alloc(256 * 1024);
const latencies: number[] = [];
const byStatus: Record<string, number> = {};

function record(status: string, sentAt: number): void {
  latencies.push(performance.now() - sentAt);
  byStatus[status] = (byStatus[status] ?? 0) + 1;
}

/** Reads go into `buffer`. */
function open(onConnect: () => void, onRead: (length: number) => void): Socket {
  const callback = (length: number): boolean => (onRead(length), true);
  return connect({ host: ip, port, noDelay: true, onread: { buffer, callback } }, onConnect);
}

/** A prime stride visits the hosts in another order than the one in which they were made. */
const requests = Array.from({ length: hosts }, (_, i) => {
  const name = host.replace("#", String((i * 7919) % hosts));
  const close = plan.reconnect ? "Connection: close\r\n" : "";
  return Buffer.from(
    `GET ${path} HTTP/1.1\r\nHost: ${name}\r\nUser-Agent: bench\r\nAccept: */*\r\n${close}\r\n`,
  );
});
let sent = 0;

function http1Client(): Socket {
  let [sentAt, dueAt, left, status] = [0, 0, 0, ""];
  const interval = perSecond ? (1000 * connections) / perSecond : 0;
  const send = (): void => {
    sentAt = performance.now();
    socket.write(requests[sent++ % hosts]!);
  };
  const socket = open(send, (length) => {
    if (left === 0) {
      const headLength = buffer.indexOf("\r\n\r\n") + 4;
      const head = buffer.toString("latin1", 0, headLength);
      status = head.slice(9, 12);
      left = headLength + Number(/content-length: (\d+)/i.exec(head)![1]);
    }
    if ((left -= length) > 0) return;
    record(status, sentAt);
    if (plan.reconnect) return;
    const now = performance.now();
    dueAt = (dueAt || now + Math.random() * interval) + interval;
    if (dueAt > now) setTimeout(send, dueAt - now);
    else send();
  });
  return socket.on("end", () => {
    if (plan.reconnect && status !== "" && left === 0) http1Client();
    else throw new Error("the proxy closed a connection");
  });
}

const [WINDOW_UPDATE, ACK] = [8, 1];
/** HPACK's code for `:status: 200`, which may follow a change of the table's size. */
const STATUS_200 = /^(?:[\x20-\x3e]|\x3f[\x80-\xff]*[^\x80-\xff])*\x88/;

/** node:http2 would cost as much as a proxy, so this writes the frames itself. An answer must fit a stream's window. */
function http2Client(streams: number): Socket {
  const pseudoFields = { ":method": "GET", ":scheme": "http", ":authority": host, ":path": path };
  const block = headerBlock(Object.entries({ ...pseudoFields, "user-agent": "bench", accept: "*/*" }));
  const pending = new Map<number, { sentAt: number; status: string }>();
  let [nextId, input] = [1, ""];
  const send = (frames: string): void => {
    for (; pending.size < streams; nextId += 2) {
      pending.set(nextId, { sentAt: performance.now(), status: "reset" });
      frames += frame(FRAME.headers, END_HEADERS | END_STREAM, nextId, block);
    }
    if (frames !== "") socket.write(frames, "latin1");
  };
  const numberAt = (start: number, bytes: number): number =>
    bytes === 0 ? 0 : numberAt(start, bytes - 1) * 256 + input.charCodeAt(start + bytes - 1);
  const socket = open(
    () => send(PREFACE + frame(WINDOW_UPDATE, 0, 0, "\x7f\0\0\0")),
    (length) => {
      let replies = "";
      input += buffer.toString("latin1", 0, length);
      for (let end; input.length >= (end = 9 + numberAt(0, 3)); input = input.slice(end)) {
        const [type, flags, id] = [numberAt(3, 1), numberAt(4, 1), numberAt(5, 4)];
        if (type === FRAME.settings && flags !== ACK) replies += frame(FRAME.settings, ACK, 0);
        const stream = pending.get(id);
        if (stream === undefined) continue;
        if (type === FRAME.headers) stream.status = STATUS_200.test(input.slice(9, end)) ? "200" : "other";
        if (type !== FRAME.reset && !(flags & END_STREAM)) continue;
        record(type === FRAME.reset ? "reset" : stream.status, stream.sentAt);
        pending.delete(id);
      }
      send(replies);
    },
  );
  return socket.on("end", () => socket.destroy(new Error("the proxy closed a connection")));
}

const client = (): Socket => (plan.streams ? http2Client(plan.streams) : http1Client());
await Promise.all(Array.from({ length: connections }, () => once(client(), "connect")));
// The first answers wait for this process to compile its own code, so their times are left out.
await sleep(plan.seconds * 100);
latencies.length = 0;
await sleep(plan.seconds * 900);
const report: LoadReport = { byStatus, p50: quantile(latencies, 0.5), p99: quantile(latencies, 0.99) };
process.stdout.write(JSON.stringify(report), () => process.exit());
