import { describe, expect, test } from "@jest/globals";
import { Departure, Departures } from "../../../services/interceptor/control/relay/departures.ts";
import { type SuccessorFacts, successorOf } from "../../../services/interceptor/control/relay/successor.ts";
import { makeMatch } from "../../../shared/api/match.ts";

const departure = (namespace: string, host: string, path = "/", more = {}) =>
  new Departure({
    match: makeMatch(host, path, []),
    key: `HTTPScaledObject/${namespace}/app`,
    createdAt: 0,
    ageMs: 60_000,
    ...more,
  });

test("a namespace that floods the departures loses its own oldest, and no other's", () => {
  const departures = new Departures(3_600_000);
  const dropped: string[] = [];
  departures.onDelete(({ match }) => dropped.push(match.host));
  departures.add(departure("quiet", "quiet.test"));
  for (let i = 0; i < 300; i++) departures.add(departure("noisy", `${i}.test`, "/a".repeat(500)));
  const kept = departures.values().toArray();
  expect(kept.reduce((sum, { bytes }) => sum + bytes, 0)).toBeLessThanOrEqual(16 << 20);
  expect([kept[0]?.namespace, kept.at(-1)?.match.host]).toEqual(["quiet", "299.test"]);
  expect(dropped.slice(0, 2)).toEqual(["0.test", "1.test"]);
});

describe("the successor of a match", () => {
  const object = (
    owner: string | undefined,
    { name = "app", host = "app.test", reason = "Served" } = {},
  ): any => ({
    kind: "HTTPScaledObject",
    metadata: { name, namespace: "shop", labels: owner ? { "shardgate.dev/owner": owner } : {} },
    spec: { hosts: [host], scaleTargetRef: { name, service: name, port: 80 } },
    status: { conditions: [{ type: "Ready", reason }] },
  });
  const peers: any = [
    ...["here", "last", "next"].map((name) => ({ name, selector: {} })),
    { name: "closed", selector: { namespaces: ["bank"] } },
  ];
  const left = (more: object) => ({ departure: departure("shop", "app.test", "/", more) });
  const moved = left({ owner: "last" });

  test.each<[string, string, Partial<SuccessorFacts>]>([
    ["its object's present owner", "next", { ...moved, objects: [object("next")] }],
    ["a replacement's owner", "next", { objects: [object("next", { name: "new" })] }],
    ["the owner of a faulty edit", "next", { objects: [object("next", { host: "http://app" })] }],
    ["the last owner, without access", "last", { ...moved, objects: "unreadable" }],
    [
      "the last owner, after a short wait for the list",
      "last",
      { ...moved, objects: "loading", waitedMs: 1000 },
    ],
    ["the last owner, if the labels were wiped", "last", { ...moved, objects: [object(undefined)] }],
    [
      "the last owner, if its selector has narrowed",
      "closed",
      { ...left({ owner: "closed" }), objects: [object("closed")] },
    ],
    ["undecided while the list loads", "undecided", { objects: "loading", waitedMs: 4999 }],
    [
      "undecided until a replacement is claimed",
      "undecided",
      { objects: [object(undefined, { name: "new" })] },
    ],
    ["undecided just after a deletion", "undecided", left({ ageMs: 0 })],
    ["none if the list never comes", "none", { objects: "loading", waitedMs: 5000 }],
    ["none after a deletion", "none", moved],
    ["none for a wider match", "none", { objects: [object("next", { name: "new", host: "*.test" })] }],
    [
      "none for a released object",
      "none",
      { ...moved, objects: [object(undefined, { reason: "Unclaimed" })] },
    ],
    ["never this shard", "none", { objects: [object("here")], waitedMs: 1000 }],
    [
      "never a shard that is closed to the namespace",
      "none",
      { objects: [object("closed")], waitedMs: 5000 },
    ],
    ["never a shard that is not installed", "none", { ...left({ owner: "gone" }), objects: "unreadable" }],
  ])("is %s", (_, expected, facts) => {
    const found = successorOf({
      ...left({}),
      objects: [],
      namespaceLabels: undefined,
      shard: "here",
      peers,
      waitedMs: 0,
      ...facts,
    });
    expect(typeof found === "string" ? found : found.name).toBe(expected);
  });
});
