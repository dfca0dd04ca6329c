import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import {
  encodeMessage,
  LoadDecoder,
  type LoadMessage,
  LoadStreamError,
  MAX_LINE_LENGTH,
} from "../../../shared/protocol/load-stream.ts";
import { seeded } from "../../support/seeded.ts";

const key = "HTTPScaledObject/store/shop";
const hello = '{"type":"hello","version":1}\n';
const golden = `${hello}{"type":"wake","key":"${key}","held":1}
{"type":"sample","key":"${key}","spanMs":1000,"arrivals":3,"busyMs":1500,"open":2,"held":1,"idleMs":0}
{"type":"tick"}
{"type":"bye"}
`;
const messages: LoadMessage[] = [
  { type: "hello", version: 1 },
  { type: "wake", key, held: 1 },
  { type: "sample", key, spanMs: 1000, arrivals: 3, busyMs: 1500, open: 2, held: 1, idleMs: 0 },
  { type: "tick" },
  { type: "bye" },
];

function decode(...chunks: string[]) {
  const decoder = new LoadDecoder();
  return chunks.flatMap((chunk) => [...decoder.decode(chunk)]);
}

describe("the load stream", () => {
  test("version 1 is written and read exactly as pinned here", () => {
    expect(messages.map(encodeMessage).join("")).toBe(golden);
    expect(decode(golden)).toEqual(messages);
  });

  test("fields and message types of a later release are skipped", () => {
    const later = '{"type":"constructor"}\n{"type":"latency","p99":3}\r\n\n{"type":"tick","zone":"a"}\n';
    expect(decode(hello, later)).toEqual([messages[0], { type: "tick" }]);
  });

  test("chunk boundaries make no difference", async () => {
    await fc.assert(
      fc.property(fc.array(fc.nat(golden.length)), (cuts) => {
        const edges = [0, ...cuts.toSorted((a, b) => a - b)];
        expect(decode(...edges.map((edge, i) => golden.slice(edge, edges[i + 1])))).toEqual(messages);
      }),
      { seed: 1 },
    );
  });

  test.each([
    ["another version", '{"type":"hello","version":2}\n', /version 2/],
    ["no greeting", '{"type":"tick"}\n', /start with hello/],
    ["a web page", "<html>\n", /not JSON/],
    ["null", `${hello}null\n`, /without a type/],
    ["a negative count", `${hello}{"type":"wake","key":"a","held":-1}\n`, /held/],
    ["an infinite count", `${hello}{"type":"wake","key":"a","held":1e999}\n`, /held/],
    ["a line without end", hello + "x".repeat(MAX_LINE_LENGTH + 1), /more than 4096/],
  ])("%s is refused", (_name, text, message) => {
    expect(() => decode(text)).toThrow(message);
  });

  test("a damaged stream gives usable counts or a LoadStreamError", async () => {
    const damage = fc.oneof(fc.string(), fc.json());
    await fc.assert(
      fc.property(fc.nat(golden.length), fc.nat(8), damage, (at, length, text) => {
        let decoded: LoadMessage[];
        try {
          decoded = decode(golden.slice(0, at) + text + golden.slice(at + length));
        } catch (error) {
          return error instanceof LoadStreamError;
        }
        const counts = decoded.filter((message) => message.type === "sample");
        return counts.every(({ arrivals, busyMs, open }) => Math.min(arrivals, busyMs, open) >= 0);
      }),
      seeded(1, 2000),
    );
  });
});
