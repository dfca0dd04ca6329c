import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../shared/runtime/log.ts";
import { type ParsedHead, Parser } from "./llhttp.ts";

/** The version in the image, and the one that the tests run on. */
export const TESTED_NODE = "24.16.0";

const MAX_HEADER_BYTES = 256;
const POST = "POST /a HTTP/1.1\r\n";
const CHUNKED = "Transfer-Encoding: chunked\r\n\r\n";
const OFFER = "Connection: upgrade\r\nUpgrade: x\r\n";

/** Each probe has a name, the reads to parse, and the events that they must cause. */
const PROBES: [string, string[], string[]][] = [
  [
    "a request in several reads",
    ["PUT /", "b HTTP/1.0\r\nContent-Le", "ngth: 2\r\n\r\nhi"],
    ["PUT /b 1.0 Content-Length 2 close", "hi", "end"],
  ],
  [
    "chunks and trailers",
    [`${POST}${CHUNKED}2\r\nhi\r\n0\r\nT: 1\r\n\r\n`],
    ["POST /a 1.1 Transfer-Encoding chunked", "hi", "end T 1"],
  ],
  ["many fields", [`${POST}${"a:b\r\n".repeat(40)}\r\n`], [`POST /a 1.1${" a b".repeat(40)}`, "end"]],
  [
    "an error after an offer to upgrade",
    [`${POST}${OFFER}\r\nrest`, "BAN / HTTP/1.1\r\n"],
    ["POST /a 1.1 Connection upgrade Upgrade x upgrade", "end", "4 left", "error"],
  ],
  [
    "an error in the body of an offer to upgrade",
    [`${POST}${OFFER}${CHUNKED}`, "z"],
    ["POST /a 1.1 Connection upgrade Upgrade x Transfer-Encoding chunked upgrade", "error"],
  ],
  ["a head that has begun", [`${POST}\r\nG`, "ET /b HTTP/1.1\r\n"], ["POST /a 1.1", "end", "unfinished"]],
  ["a bare line feed", [`${POST}A: b\nC: d\r\n\r\n`], ["error"]],
  ["two framings", [`${POST}Content-Length: 1\r\n${CHUNKED}`], ["error"]],
  ["the size limit", [`${POST}A: ${"b".repeat(MAX_HEADER_BYTES)}\r\n\r\n`], ["error"]],
];

/** Throws unless this Node's parser binding behaves as the proxy needs. If it did not, requests could be misread. */
export function checkParserBinding(): void {
  for (const [name, reads, expected] of PROBES) {
    const seen = parse(reads);
    if (isDeepStrictEqual(seen, expected)) continue;
    throw new Error(
      `the HTTP parser of Node ${process.versions.node} fails on ${name} (${seen.join(", ")}); run the interceptor on Node ${TESTED_NODE}`,
    );
  }
}

function parse(reads: string[]): string[] {
  // Bodies are turned into text last, to show that they do not share memory with the reads.
  const events: (string | Buffer)[] = [];
  try {
    const parser = new Parser("REQUEST", MAX_HEADER_BYTES, {
      onHead: (head) => {
        events.push(describe(head));
        return false;
      },
      onBody: (chunk) => void events.push(chunk),
      onEnd: (trailers) => void events.push(["end", ...trailers].join(" ")),
    });
    for (const read of reads) {
      const chunk = Buffer.from(read);
      const taken = parser.feed(chunk);
      chunk.fill(0);
      if (typeof taken !== "number") events.push("error");
      else if (taken !== chunk.length) events.push(`${chunk.length - taken} left`);
    }
    if (parser.inMessage) events.push("unfinished");
    parser.close();
  } catch (error) {
    events.push(messageOf(error));
  }
  return events.map(String);
}

function describe({ method, target, major, minor, fields, upgrade, keepAlive }: ParsedHead): string {
  const flags = [...(upgrade ? ["upgrade"] : []), ...(keepAlive ? [] : ["close"])];
  return [method, target, `${major}.${minor}`, ...fields, ...flags].join(" ");
}
