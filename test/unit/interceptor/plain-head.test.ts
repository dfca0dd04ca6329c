import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { type ParsedHead, Parser } from "../../../services/interceptor/http/llhttp.ts";
import { plainRequest, plainResponse } from "../../../services/interceptor/http/plain-head.ts";

const MAX_BYTES = 1024;
const READERS = { REQUEST: plainRequest, RESPONSE: plainResponse };
type Type = keyof typeof READERS;

/** Returns whether the text is plain. If it is, llhttp must read the same one whole message, and await another. */
function checkAgainstLlhttp(type: Type, text: string): boolean {
  const bytes = Buffer.from(text, "latin1");
  const plain = READERS[type](bytes, MAX_BYTES);
  if (plain === undefined) return false;
  const events: (ParsedHead | string)[] = [];
  const parser = new Parser(type, MAX_BYTES, {
    // The interceptor reads a response's body of known length itself.
    onHead: (head) => (events.push({ ...head, fields: [...head.fields] }), type === "RESPONSE"),
    onBody: () => void events.push("body"),
    onEnd: () => void events.push("end"),
  });
  const seen = { text, taken: parser.feed(bytes), events, awaitsMessage: parser.awaitsMessage };
  parser.close();
  const expected = { text, taken: bytes.length, events: [plain, "end"], awaitsMessage: true };
  // Jest's own comparison would take most of the test's time.
  if (JSON.stringify(seen) !== JSON.stringify(expected)) expect(seen).toEqual(expected);
  return true;
}

const SAMPLES: [Type, string][] = [
  ["REQUEST", "GET /a/b?c=d HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive\r\nX-A: b c\r\n\r\n"],
  ["RESPONSE", "HTTP/1.1 404 Not Found\r\nX-A: b c\r\nContent-Length: 12\r\nConnection: keep-alive\r\n\r\n"],
];

test.each(SAMPLES)(
  "a %s with any one byte changed, added or removed is left to llhttp, or read as it would",
  (type, text) => {
    expect(checkAgainstLlhttp(type, text)).toBe(true);
    const insertions = ["", ...Array.from({ length: 256 }, (_, byte) => String.fromCharCode(byte))];
    for (let at = 0; at <= text.length; at++) {
      for (const inserted of insertions) {
        for (const removed of [0, 1])
          checkAgainstLlhttp(type, text.slice(0, at) + inserted + text.slice(at + removed));
      }
    }
  },
);

const FIRST_LINES: Record<Type, string[]> = {
  REQUEST: [
    "GET / HTTP/1.1",
    "HEAD /#a?b#c HTTP/1.1",
    "OPTIONS //a HTTP/1.1",
    "DELETE /?? HTTP/1.1",
    "GET / HTTP/1.0",
  ],
  RESPONSE: [
    "HTTP/1.1 200 OK",
    "HTTP/1.1 204 No Content",
    "HTTP/1.1 304 A ",
    "HTTP/1.1 101 Go",
    "HTTP/1.0 200 OK",
  ],
};
const field = fc.oneof(
  fc.constantFrom("Host: a", "content-length: 0", "Content-Length: 007", "CONNECTION: Keep-Alive"),
  fc
    .tuple(
      fc.constantFrom(
        "Connection",
        "Content-Length",
        "transfer-encoding",
        "Upgrade",
        "Proxy-Connection",
        "Upgrade-X",
      ),
      fc.constantFrom(
        "close",
        "keep-alive, close",
        "upgrade",
        "chunked",
        "1",
        "1, 1",
        "9".repeat(20),
        "a".repeat(990),
      ),
    )
    .map((pair) => pair.join(": ")),
  fc.string().map((value) => `X: ${value}`),
);

test.each(["REQUEST", "RESPONSE"] as const)(
  "so is a %s with any mix of the fields that frame a message",
  async (type) => {
    let plain = 0;
    const heads = fc.tuple(fc.constantFrom(...FIRST_LINES[type]), fc.array(field, { maxLength: 4 }));
    for (const [first, fields] of await fc.sample(heads, { numRuns: 4000, seed: 1 }))
      if (checkAgainstLlhttp(type, [first, ...fields, "", ""].join("\r\n"))) plain++;
    expect(plain).toBeGreaterThan(100);
  },
);

test("a request at the size limit, or with anything after it, is left to llhttp", () => {
  const request = "GET / HTTP/1.1\r\nHost: a\r\n\r\n";
  expect(plainRequest(Buffer.from(request), request.length + 1)).toBeDefined();
  expect(plainRequest(Buffer.from(request), request.length)).toBeUndefined();
  expect(plainRequest(Buffer.from(request + request), MAX_BYTES)).toBeUndefined();
});
