/** Pins what we rely on in Node's undocumented parser binding. If a new Node fails here, start here. */
import { readFileSync } from "node:fs";
import { METHODS } from "node:http";
import { createRequire } from "node:module";
import { expect, jest, test } from "@jest/globals";
import { Parser } from "../../../services/interceptor/http/llhttp.ts";
import { checkParserBinding, TESTED_NODE } from "../../../services/interceptor/http/llhttp-check.ts";

const CHUNKED_OFFER =
  "PUT / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\nTransfer-Encoding: chunked\r\n\r\n";

function parse(type: "REQUEST" | "RESPONSE", reads: string[], { skipBody = false } = {}) {
  const events: unknown[] = [];
  const parser = new Parser(type, 1024, {
    onHead: (head) => events.push({ ...head, fields: [...head.fields] }) > 0 && skipBody,
    onBody: (chunk) => void events.push(chunk),
    onEnd: (trailers) => void events.push([...trailers]),
  });
  const results = reads.map((read) => {
    const buffer = Buffer.from(read, "latin1");
    const result = parser.feed(buffer);
    buffer.fill(0);
    return typeof result === "number" ? result : result.code;
  });
  if (type === "RESPONSE") parser.finish();
  parser.close();
  return { events: events.map((event) => (Buffer.isBuffer(event) ? String(event) : event)), results };
}

test.each(METHODS)("%s is reported by name", (method) => {
  expect(parse("REQUEST", [`${method} / HTTP/1.1\r\n\r\n`]).events[0]).toMatchObject({ method });
});

test("heads, bodies and trailers survive the reuse of the buffer, and do not leak into the next message", () => {
  const reads = [
    "POST /fi",
    "rst HTTP/1.1\r\nX-",
    "a:  \xe9 \r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nT: 1\r\n\r\n",
    "GET /next HTTP/1.0\r\n\r\n",
  ];
  expect(parse("REQUEST", reads).events).toMatchObject([
    {
      target: "/first",
      major: 1,
      minor: 1,
      keepAlive: true,
      fields: ["X-a", "\xe9", "Transfer-Encoding", "chunked"],
    },
    "hi",
    ["T", "1"],
    { target: "/next", minor: 0, keepAlive: false, fields: [] },
    [],
  ]);
});

test("more fields than the binding hands over at once all arrive", () => {
  const { events } = parse("REQUEST", [`GET /many HTTP/1.1\r\n${"a: b\r\n".repeat(100)}\r\n`]);
  expect(events[0]).toMatchObject({ target: "/many", fields: Array(100).fill(["a", "b"]).flat() });
});

test("parsing stops after a request to upgrade, and can go on", () => {
  const upgrade = "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n";
  const { events, results } = parse("REQUEST", [`${upgrade}frames`, "GET /on HTTP/1.1\r\n\r\n"]);
  expect(results[0]).toBe(upgrade.length);
  expect(events).toMatchObject([{ upgrade: true }, [], { target: "/on" }, []]);
});

test("the size limit covers heads and trailers, and no leniency is on", () => {
  const long = `X: ${"x".repeat(1024)}\r\n\r\n`;
  const errorOf = (text: string) => parse("REQUEST", [`POST / HTTP/1.1\r\n${text}`]).results[0];
  expect(errorOf(long)).toBe("HPE_HEADER_OVERFLOW");
  expect(errorOf(`Transfer-Encoding: chunked\r\n\r\n0\r\n${long}`)).toBe("HPE_HEADER_OVERFLOW");
  expect(errorOf("X: a\nY: b\r\n\r\n")).toMatch(/^HPE_/);
  expect(errorOf("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n")).toMatch(/^HPE_/);
});

test("a response's body can be skipped, and the end of input completes only an unframed one", () => {
  const framed = "HTTP/1.1 200 Fine\r\nContent-Length: 9\r\n\r\n";
  expect(parse("RESPONSE", [framed], { skipBody: true }).events).toMatchObject([
    { status: 200, reason: "Fine" },
    [],
  ]);
  expect(parse("RESPONSE", [`${framed}part`]).events).toMatchObject([{}, "part"]);
  expect(parse("RESPONSE", ["HTTP/1.1 200 OK\r\n\r\nall"]).events).toMatchObject([
    { keepAlive: false },
    "all",
    [],
  ]);
});

test.each([
  [
    "a request after an offer",
    "GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\nBAN / HTTP/1.1\r\n\r\n",
    1,
  ],
  ["a chunk of an offer", `${CHUNKED_OFFER}1\r\na\r\nz\r\n`, 0],
  ["a trailer of an offer", `${CHUNKED_OFFER}0\r\nT\0`, 0],
])("an error in %s is reported wherever the reads are cut", (_, text, whole) => {
  const wrong = [];
  for (let first = 1; first < text.length; first++) {
    for (let second = first; second < text.length; second++) {
      let [ends, failed] = [0, false];
      const parser = new Parser("REQUEST", 1024, {
        onHead: () => false,
        onBody() {},
        onEnd: () => (ends += 1),
      });
      const reads = [text.slice(0, first), text.slice(first, second), text.slice(second)].filter(Boolean);
      for (let read = reads.shift(); read !== undefined && !failed; read = reads.shift()) {
        const taken = parser.feed(Buffer.from(read));
        if (typeof taken !== "number") failed = true;
        else if (taken < 1) throw new Error(`no progress with cuts at ${first} and ${second}`);
        else if (taken < read.length) reads.unshift(read.slice(taken));
      }
      parser.close();
      if (!failed || ends !== whole) wrong.push({ first, second, failed, ends });
    }
  }
  expect(wrong).toEqual([]);
});

test("a head that spans reads is counted while the binding keeps it, and no longer", () => {
  const parser = new Parser("REQUEST", 1 << 20, { onHead: () => false, onBody() {}, onEnd() {} });
  const after = (text: string) => (parser.feed(Buffer.from(text)), parser.memoryBytes);
  expect(after(`POST / HTTP/1.1\r\nContent-Length: 2\r\nCookie: ${"c".repeat(50_000)}`)).toBeGreaterThan(
    50_000,
  );
  expect(after("\r\n\r\na")).toBeGreaterThan(50_000);
  expect(after("b")).toBe(0);
});

test("the check at the start passes on this Node, and names the remedy where the binding differs", () => {
  expect(checkParserBinding).not.toThrow();
  const { prototype } = createRequire(import.meta.url)("_http_common").HTTPParser;
  const { execute } = prototype;
  const changed = jest.spyOn(prototype, "execute").mockImplementation(function (this: unknown, chunk: any) {
    const result = execute.call(this, chunk);
    return typeof result === "number" ? result : chunk.length;
  });
  try {
    expect(checkParserBinding).toThrow(`run the interceptor on Node ${TESTED_NODE}`);
  } finally {
    changed.mockRestore();
  }
});

test("the image has the Node that these tests run on", () => {
  const dockerfile = readFileSync(new URL("../../../deploy/Dockerfile", import.meta.url), "utf8");
  expect([/^ARG BASE_IMAGE=.*node:(.*)-slim$/m.exec(dockerfile)?.[1], process.versions.node]).toEqual([
    TESTED_NODE,
    TESTED_NODE,
  ]);
});
