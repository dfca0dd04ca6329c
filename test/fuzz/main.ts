/** `npm run fuzz`: seeded connections through the real request path. It prints what they led to, as JSON. */
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import * as fc from "fast-check";
import { Parser } from "../../services/interceptor/http/llhttp.ts";
import { cleanUp } from "../component/interceptor/support/lifetime.ts";
import { http1Case, http2Case } from "./cases.ts";
import { tryHttp1 } from "./http1.ts";
import { tryHttp2 } from "./http2.ts";
import { startHarness, type Harness } from "./harness.ts";

/** Each seed makes this many connections of each protocol. */
const CASES = { http1: 200, http2: 50 };

const { values } = parseArgs({
  options: {
    seed: { type: "string", default: "1" },
    seeds: { type: "string", default: "1" },
    minutes: { type: "string", default: "0" },
  },
});
const [first, seeds, minutes] = [values.seed, values.seeds, values.minutes].map(Number) as [
  number,
  number,
  number,
];
assert(
  Number.isInteger(first) && seeds >= 1 && minutes >= 0,
  "--seed, --seeds and --minutes each take a number",
);

// A read that takes nothing would be tried again for ever, and no timer would run to say so.
const feed = Reflect.get(Parser.prototype, "feed");
Parser.prototype.feed = function (chunk) {
  const taken = feed.call(this, chunk);
  assert(typeof taken !== "number" || (taken > 0 && taken <= chunk.length), "a read made no progress");
  return taken;
};

const seen: Record<string, number> = {};

async function search<T>(
  seed: number,
  numRuns: number,
  cases: fc.Arbitrary<T>,
  run: (harness: Harness, one: T) => Promise<void>,
) {
  const harness = await startHarness(seen);
  for (const one of await fc.sample(fc.noBias(cases), { seed, numRuns })) {
    await run(harness, one).catch((error) => {
      const short = (_: string, value: unknown) =>
        typeof value === "string" ? value.replace(/\d{1000,}/g, "…") : value;
      console.error(error, `\nin ${JSON.stringify(one, short)}\nTo repeat: npm run fuzz -- --seed ${seed}`);
      process.exit(1);
    });
  }
  seen.connections = (seen.connections ?? 0) + numRuns;
  await cleanUp();
}

const deadline = performance.now() + minutes * 60_000;
let seed = first;
process.on("uncaughtExceptionMonitor", () => console.error(`To repeat: npm run fuzz -- --seed ${seed}`));
for (; seed < first + seeds || performance.now() < deadline; seed++) {
  await search(seed, CASES.http1, http1Case, tryHttp1);
  await search(seed, CASES.http2, http2Case, tryHttp2);
}
console.log(JSON.stringify({ seeds: `${first} to ${seed - 1}`, ...seen }));
