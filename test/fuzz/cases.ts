/** What clients and apps do in one fuzzed connection. Bytes are latin1 text. */
import * as fc from "fast-check";
import { damaged } from "../component/interceptor/support/damage.ts";

const mostly = <T>(usual: T, ...others: T[]) =>
  fc.oneof({ arbitrary: fc.constant(usual), weight: 3 }, fc.constantFrom(...others));

/** Where to cut a stream of bytes: the lengths of its pieces, over and over. */
const pieces = fc.oneof(
  fc.constant([Infinity]),
  fc.constant([1]),
  fc.array(fc.noBias(fc.integer({ min: 1, max: 160 })), { minLength: 1, maxLength: 6 }),
);

const SMUGGLED = "GET /smuggled HTTP/1.1\r\nHost: app.test\r\n\r\n";
/** The last is larger than a read and than a stream's window. */
const body = fc.oneof(
  { arbitrary: fc.constantFrom("", "a", "0\r\n\r\n", SMUGGLED, "\x00\xff\r\n".repeat(40)), weight: 12 },
  fc.constant("0123456789".repeat(15_000)),
);

/** How the app treats one request. */
const answer = fc.record({
  status: mostly(200, 204, 304, 404, 999),
  hints: mostly(false, true),
  body,
  framing: fc.constantFrom("length", "chunks", "trailers", "close"),
  dialect: mostly("plain", "bare line feeds", "folded", "two lengths"),
  /** Before it has read the request's body. */
  early: mostly(false, true),
  takesUpgrade: fc.boolean(),
  fault: mostly("none", "cut short", "hangs up", "second answer", "goes away", "damaged"),
  damagedAnswer: damaged(
    fc.constantFrom(
      "HTTP/1.1 200 OK\r\nContent-Length: 4\r\nConnection: close\r\n\r\nbody",
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n4\r\nbody\r\n0\r\nSum: 1\r\n\r\n",
      "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: h2c\r\nContent-Length: 4\r\n\r\nbody",
    ),
  ),
  pieces,
});

const request = fc.record({
  method: fc.constantFrom("GET", "GET", "POST", "PUT", "HEAD"),
  host: mostly("app.test", "app.test", "nobody.test"),
  framing: fc.constantFrom("none", "none", "length", "chunks", "trailers"),
  body,
  answer,
});

const http1Request = fc.record({
  request,
  option: fc.constantFrom(
    "",
    "",
    "",
    "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n",
    "Connection: Upgrade\r\nUpgrade: websocket\r\n",
    "Connection: close\r\n",
    "Expect: 100-continue\r\n",
    "X-Many: a\r\n".repeat(40),
  ),
  /** Sent straight after the request. */
  suffix: fc.oneof(
    { arbitrary: fc.constant(""), weight: 8 },
    fc.constantFrom("\r\n", "BAN / HTTP/1.1\r\n\r\n", "\x00", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"),
  ),
});

const surroundings = {
  appSpeaksHttp2: mostly(false, true),
  /** The app gets its pod after this many iterations of the event loop. */
  coldFor: mostly(0, 3, 30),
  pieces,
};

export const http1Case = fc
  .record({ ...surroundings, requests: fc.array(http1Request, { minLength: 1, maxLength: 5 }) })
  .chain(({ requests, ...rest }) => {
    const whole = fc.constant(requests.map(render).join(""));
    return fc
      .record({
        bytes: fc.oneof(whole, damaged(whole)),
        whole,
        /** Iterations of the event loop between pieces. With many, answers come back meanwhile. */
        pause: fc.constantFrom(1, 1, 8),
        leavesAfter: mostly(Infinity, 20, 90, 300),
      })
      .map(({ whole, ...sent }) => ({
        ...rest,
        ...sent,
        intact: sent.bytes === whole,
        answers: requests.map(({ request }) => request.answer),
      }));
  });

export const http2Case = fc.record({
  ...surroundings,
  streams: fc.array(fc.record({ request, cancelsAfter: mostly(Infinity, 0, 2, 10, 40) }), {
    minLength: 1,
    maxLength: 5,
  }),
});

type Value<A> = A extends fc.Arbitrary<infer T> ? T : never;
export type Answer = Value<typeof answer>;
export type Http1Case = Value<typeof http1Case>;
export type Http2Case = Value<typeof http2Case>;

function render({ request, option, suffix }: Value<typeof http1Request>, id: number) {
  const { method, host, framing, body } = request;
  const head = `${method} /${id}?q HTTP/1.1\r\nHost: ${host}\r\nX-Id: ${id}\r\n${option}`;
  return head + (framing === "none" ? "\r\n" : framed(framing, body)) + suffix;
}

/** The end of a head, whose lines end in `eol`, and the body. */
export function framed(framing: string, body: string, eol = "\r\n") {
  if (framing === "close") return eol + body;
  if (framing === "length") return `Content-Length: ${body.length}${eol}${eol}${body}`;
  const chunks = [body.slice(0, 3), body.slice(3)]
    .filter(Boolean)
    .map((chunk) => `${chunk.length.toString(16)};x=y\r\n${chunk}\r\n`);
  const trailers = framing === "trailers" ? "X-Sum: 7\r\n" : "";
  return `Transfer-Encoding: chunked${eol}${eol}${chunks.join("")}0\r\n${trailers}\r\n`;
}
