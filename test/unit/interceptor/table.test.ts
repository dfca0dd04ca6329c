import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { locate } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import { type HeaderMatch, type Match, parseMatches } from "../../../shared/api/match.ts";
import { seeded } from "../../support/seeded.ts";

const match = (host: string, path = "/", headers: HeaderMatch[] = []) =>
  parseMatches([{ field: "rule", pathsField: "paths", hosts: [host], paths: [path], headers }])[0]!;

/** Gives the index of the match that wins. Earlier ones are older. */
function winner(matches: Match[], authority: string, target = "/", fields: string[] = []) {
  const table = new MatchTable<number>();
  matches.forEach((each, i) => table.set(each, i, i));
  return table.find(locate({ authority, target, fields }));
}

test.each(["Shop.Example.com", "shop.example.com:8080", "shop.example.com.", "SHOP.example.com.:"])(
  "%s is shop.example.com",
  (host) => {
    expect(winner([match("shop.example.com")], host)).toBe(0);
  },
);

test("an exact host beats wildcards, which cover any depth but not their own suffix", () => {
  const matches = [
    match("*", "/long/path"),
    match("*.example.com"),
    match("*.a.example.com"),
    match("x.a.example.com"),
  ];
  const hosts = ["x.a.example.com", "y.x.a.example.com", "a.example.com", "example.com", "[::1]:80"];
  expect(hosts.map((host) => winner(matches, host, "/long/path"))).toEqual([3, 2, 1, 0, 0]);
});

test.each([
  ["/api", 1],
  ["/api/", 1],
  ["/api?v=/v2", 1],
  ["//api/x", 1],
  ["/%61pi", 1],
  ["/api/v2/x", 2],
  ["/apis", 0],
  ["/API", 0],
  ["/api%2Fv2", 0],
  ["/caf%c3%a9", 3],
  ["/%", 0],
])("%s goes to the longest prefix of whole segments", (target, expected) => {
  expect(
    winner(
      ["/", "/api/", "/api/v2", "/café"].map((path) => match("h", path)),
      "h",
      target,
    ),
  ).toBe(expected);
});

test("a longer prefix whose header is missing leaves the request to a shorter one", () => {
  const matches = [match("h"), match("h", "/api", [{ name: "X-Key" }])];
  expect([winner(matches, "h", "/api"), winner(matches, "h", "/api", ["x-KEY", ""])]).toEqual([0, 1]);
});

test("after any sets and deletes, the table agrees with trying every match", () => {
  const names = fc.constantFrom("a", "b", "c");
  const hosts = fc
    .array(fc.constantFrom("a", "b"), { minLength: 1, maxLength: 3 })
    .map((labels) => labels.join("."));
  const paths = fc
    .array(fc.constantFrom("x", "xy"), { maxLength: 2 })
    .map((segments) => `/${segments.join("/")}`);
  const values = fc.constantFrom("1", "2");
  const matches = fc
    .tuple(
      fc.oneof(hosts, fc.constantFrom("*", "*.a", "*.b.a")),
      paths,
      fc.uniqueArray(fc.record({ name: names, value: fc.option(values, { nil: undefined }) }), {
        selector: ({ name }) => name,
        maxLength: 2,
      }),
    )
    .map((parts) => match(...parts));
  const requests = fc.tuple(hosts, paths, fc.array(fc.tuple(names, values), { maxLength: 4 }));

  const property = fc.property(
    fc.array(fc.tuple(matches, fc.boolean()), { minLength: 20, maxLength: 60 }),
    fc.array(requests, { minLength: 10 }),
    (steps, asked) => {
      const table = new MatchTable<string>();
      const live = new Map<string, [Match, number]>();
      for (const [age, [each]] of steps.entries()) {
        table.set(each, each.id, age);
        live.set(each.id, [each, age]);
      }
      for (const [each] of steps.filter(([, deleted]) => deleted)) {
        table.delete(each);
        live.delete(each.id);
      }
      const rank = ([{ host, path, headers }, age]: [Match, number]) => [
        host.startsWith("*") ? host.length : 99,
        path.length,
        headers.length,
        headers.filter(({ value }) => value).length,
        -age,
      ];
      for (const [host, path, fields] of asked) {
        const [best] = [...live.values()]
          .filter(([m]) => (m.host.startsWith("*") ? host.endsWith(m.host.slice(1)) : m.host === host))
          .filter(([m]) => m.path === "/" || `${path}/`.startsWith(`${m.path}/`))
          .filter(([m]) =>
            m.headers.every((h) =>
              fields.some(([name, value]) => name === h.name && (h.value ?? value) === value),
            ),
          )
          .sort(
            (a, b) =>
              rank(b)
                .map((score, i) => score - rank(a)[i]!)
                .find(Boolean) ?? 0,
          );
        expect(table.find(locate({ authority: host, target: path, fields: fields.flat() }))).toBe(
          best?.[0].id,
        );
      }
    },
  );
  return fc.assert(property, seeded(1, 300));
});
