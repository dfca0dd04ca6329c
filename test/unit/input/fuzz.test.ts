/** The parsers of users' text give a value or a refusal, whatever they are fed, and never a wider value than was written. */
import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { stringify } from "yaml";
import { MAX_DURATION_MS, parseDuration } from "../../../shared/api/duration.ts";
import { hostCovers, parseHost } from "../../../shared/api/host.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { ConfigError, parseConfig } from "../../../shared/config/load.ts";
import { parseJobData } from "../../../services/controller/queue/keys.ts";
import {
  formatLabelSelector,
  parseLabelSelector,
  SelectorError,
} from "../../../shared/api/label-selector.ts";
import { toPeer } from "../../../shared/model/peer.ts";
import { routeResource } from "../../support/objects.ts";
import { seeded } from "../../support/seeded.ts";

const runs = (numRuns: number) => seeded(7, numRuns);

/** Generates text from a grammar's own tokens, which reaches further into its parser than random characters do. */
function soup(...pieces: string[]) {
  const piece = fc.oneof(
    { weight: 12, arbitrary: fc.constantFrom(...pieces) },
    fc.string({ unit: "binary", maxLength: 2 }),
  );
  return fc.array(piece, { maxLength: 9 }).map((parts) => parts.join(""));
}

function attempt<T>(parse: () => T, refusal: new (...parts: any[]) => Error): T | undefined {
  try {
    return parse();
  } catch (error) {
    expect(error).toBeInstanceOf(refusal);
    return undefined;
  }
}

test("a selector keeps every word that was written, or is refused", async () => {
  const text = soup(
    "tier",
    "a.b/c",
    "web",
    "7",
    "=",
    "==",
    "!=",
    "!",
    ">",
    " in ",
    " notin ",
    "(",
    ")",
    "(a,b)",
    ",",
    " ",
    "\r\n",
  );
  let accepted = 0;
  await fc.assert(
    fc.property(text, (spelled) => {
      const selector = attempt(() => parseLabelSelector(spelled), SelectorError);
      if (!selector) return;
      accepted++;
      const printed = formatLabelSelector(selector);
      const words = (of: string) =>
        new Set(of.split(/[\s,()=!<>]+/).filter((word) => !/^((not)?in)?$/.test(word)));
      expect(words(printed)).toEqual(words(spelled));
      expect(parseLabelSelector(printed)).toEqual(selector);
    }),
    runs(5000),
  );
  expect(accepted).toBeGreaterThan(runs(5000).numRuns / 25);
});

test("a duration is the sum of its terms, or is refused", async () => {
  const units = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
  const terms = fc.array(fc.tuple(fc.nat(400), fc.constantFrom(...Object.entries(units))), {
    minLength: 1,
    maxLength: 4,
  });
  await fc.assert(
    fc.property(terms, (parts) => {
      const sum = parts.reduce((total, [amount, [, ms]]) => total + amount * ms, 0);
      const spelled = parts.map(([amount, [unit]]) => amount + unit).join("");
      expect(parseDuration(` ${spelled.toUpperCase()}\r\n`)).toBe(sum <= MAX_DURATION_MS ? sum : undefined);
    }),
    runs(500),
  );
  await fc.assert(
    fc.property(soup("0", "1", "99", ".", ",", "-", "+", "e9", "s", "ms", "m", "h", "d", " "), (spelled) => {
      const ms = parseDuration(spelled);
      if (ms === undefined) return;
      expect(ms >= 0 && ms <= MAX_DURATION_MS).toBe(true);
      expect(spelled).not.toMatch(/[-,de]/);
    }),
    runs(5000),
  );
});

test("a host comes out in one spelling, and is a wildcard only if it was written as one", async () => {
  await fc.assert(
    fc.property(
      soup(
        "*",
        "*.",
        ".",
        "。",
        "shop",
        "Example",
        "é",
        "ß",
        "xn--",
        "-",
        "_",
        ":80",
        "/",
        "@",
        "%2a",
        "＊",
        " ",
      ),
      (spelled) => {
        const host = parseHost(spelled);
        if (host === undefined) return;
        expect(host).toMatch(/^(\*|(\*\.)?[a-z0-9-]+(\.[a-z0-9-]+)*)$/);
        expect(host.startsWith("*")).toBe(spelled.trim().startsWith("*"));
        expect(parseHost(host)).toBe(host);
        expect(hostCovers("*.shop.example", host)).toBe(host.endsWith(".shop.example"));
      },
    ),
    runs(5000),
  );
});

test("a route object gives a route, or a problem that names its field", async () => {
  const words = fc.array(soup("/", "a", "..", "%", "%2F", "?", "*.", ".com", "é", " ", "1s"), {
    maxLength: 2,
  });
  await fc.assert(
    fc.property(words, words, words, (hosts, pathPrefixes, [name, value]) => {
      const spec = {
        hosts,
        pathPrefixes,
        headers: name ? [{ name, value }] : [],
        timeouts: { responseHeader: value },
      };
      const { route, problem } = parseRoute(routeResource("shop", {}, spec));
      if (problem) expect(problem.message).toMatch(/^spec\.\S+: .*(;|use)/s);
      else
        for (const { host, path } of route.matches)
          expect([host === "*" && hosts.length > 0 && !hosts.join().includes("*"), path[0]]).toEqual([
            false,
            "/",
          ]);
    }),
    runs(2000),
  );
});

const VALUES = {
  shard: { name: "blue", priority: 3 },
  selector: {
    namespaces: ["team-a"],
    namespaceSelector: { matchLabels: { tenancy: "shared" } },
    labels: "tier!=isolated",
    annotations: { matchExpressions: [{ key: "track", operator: "NotIn", values: ["canary"] }] },
  },
  allowedHosts: ["*.{namespace}.example.com"],
  handover: { drainPeriod: "30s" },
  redis: { url: "redis://user:hunter2@redis:6379" },
};

test("a damaged config file is read, or refused without showing a password", async () => {
  const source = stringify(VALUES);
  const damage = fc.tuple(
    fc.nat(source.length),
    fc.nat(6),
    soup(" ", "\t", "\n", ":", "-", '"', "{", "[", "&a", "*a", "!", "|", "#", "---\n", "<<: "),
  );
  await fc.assert(
    fc.property(damage, ([at, cut, text]) => {
      try {
        parseConfig(source.slice(0, at) + text.slice(0, 5) + source.slice(at + cut));
      } catch (error) {
        expect(error).toBeInstanceOf(ConfigError);
        expect((error as Error).message).not.toContain("user:hunter2");
      }
    }),
    runs(600),
  );
});

test("any value under any key is read, or refused with that key's path", async () => {
  const { selector: _, ...defaults } = parseConfig(JSON.stringify(VALUES));
  const paths = (value: any, path: string[]): string[][] =>
    Object.keys(typeof value === "object" && !Array.isArray(value) ? (value ?? {}) : {}).flatMap((key) => [
      [...path, key],
      ...paths(value[key], [...path, key]),
    ]);
  await fc.assert(
    fc.property(fc.constantFrom(...paths(defaults, [])), fc.jsonValue({ maxDepth: 2 }), (path, value) => {
      const values = {
        selector: { all: true },
        ...path.reduceRight((inner: any, key) => ({ [key]: inner }), value),
      };
      try {
        parseConfig(JSON.stringify(values), "blue");
      } catch (error) {
        expect(error).toBeInstanceOf(ConfigError);
        expect((error as Error).message).toContain(path[0]);
      }
    }),
    runs(600),
  );
});

test("another shard's selector and a job's payload may hold anything", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), fc.jsonValue(), (value, failures) => {
      const spec: any = { selector: { labels: value }, proxy: { namespace: "a", service: "b" } };
      const { selector } = toPeer({ metadata: { name: "other" }, spec }, true);
      if (selector) expect(selector.labels?.length).toBeGreaterThan(0);
      expect(parseJobData(value)).toBeUndefined();
      expect(parseJobData({ key: "Kind/a/b", failures })?.failures).toBeGreaterThanOrEqual(0);
    }),
    runs(2000),
  );
});
