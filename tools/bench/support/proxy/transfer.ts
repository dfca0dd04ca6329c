/** A client that sends or fetches one large body, and fails unless all of it arrives. Arguments: IP, host, PUT or GET, bytes. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { chunksOf, readSlowly } from "./bodies.ts";

const [ip, host, method, size] = process.argv.slice(2);
const bytes = Number(size);
const outgoing = request({
  host: ip,
  port: 8080,
  method,
  path: `/${bytes}`,
  headers: { host },
  agent: false,
});
const [[response]] = await Promise.all([
  once(outgoing, "response"),
  pipeline(chunksOf(method === "PUT" ? bytes : 0), outgoing),
]);
assert.equal(method === "PUT" ? Number(await text(response)) : await readSlowly(response), bytes);
