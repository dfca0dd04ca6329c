import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { handoverOf, ownershipOf } from "../../../shared/ownership/handover.ts";
import { drainProgress, selectorChangeProgress } from "../../../shared/ownership/shard-drain.ts";
import { assign } from "../../../shared/ownership/assign.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { ownedBy, peer, routeResource } from "../../support/objects.ts";

const periods = { drainPeriod: 30_000, gracePeriod: 120_000, failoverAfter: 60_000, hookTimeout: 0 };
const self = peer("self");
const notSelecting = peer("self", {}, { labels: "other" });
const higher = peer("higher", { priority: 1 });

function factsOf(peers: Peer[], { owner, serving = false, routedHere = false, previous, ...more }: any) {
  const labels = { ...(previous && ownedBy(previous)), ...(owner && ownedBy(owner)) };
  const resource = routeResource("shop", { labels });
  return {
    shard: "self",
    resource,
    namespaceLabels: {},
    peers,
    subject: resource,
    assignment: assign(resource, {}, peers),
    selected: !peers.includes(notSelecting),
    owned: owner === "self",
    serving: owner === "self" || serving,
    routeWriters: routedHere ? ["self"] : [],
    reportedStuck: false,
    winnerMayBeDead: false,
    ...more,
  };
}

/** The state of shard `self` at each of some seconds. */
function states(peers: Peer[], given: object, ...seconds: number[]) {
  return seconds.map((at) => {
    const { state, stuck } = handoverOf(factsOf(peers, given), at * 1000, periods);
    return stuck ? `${state}, stuck` : state;
  });
}

test("the winner claims at once", () => {
  expect(states([self], {}, 0)).toEqual(["Claiming"]);
  expect(states([self, peer("lower", { priority: -1 })], { owner: "lower" }, 0)).toEqual(["Claiming"]);
});

test("each shard ahead gets failoverAfter to claim", () => {
  expect(states([self, higher, peer("highest", { priority: 2 })], {}, 0, 119, 120)).toEqual([
    "Standby",
    "Standby",
    "Claiming",
  ]);
});

test("an object is never taken from an owner that ranks higher, however long the winner takes", () => {
  expect(states([self, higher, peer("highest", { priority: 2 })], { owner: "higher" }, 0, 1e6)).toEqual([
    "Ignored",
    "Ignored",
  ]);
});

test("an owner keeps working until another claim lands, and reports a long wait", () => {
  expect(states([self, higher], { owner: "self" }, 0, 59, 60, 1e6)).toEqual([
    "HandingOver",
    "HandingOver",
    "HandingOver, stuck",
    "HandingOver, stuck",
  ]);
});

test("an object that nobody selects is served for the grace period", () => {
  expect(states([notSelecting], { owner: "self" }, 0, 119, 120)).toEqual([
    "GracePeriod",
    "GracePeriod",
    "Releasing",
  ]);
});

test("an object whose only other shard is down is kept, not released", () => {
  expect(states([notSelecting, peer("down", { alive: false })], { owner: "self" }, 1e6)).toEqual([
    "HandingOver, stuck",
  ]);
});

test("a drain ends only once no route has sent here for the drain period", () => {
  const moved = { owner: "higher", serving: true };
  expect(states([self, higher], { ...moved, routedHere: true }, 1e6)).toEqual(["Rerouting, stuck"]);
  expect(states([self, higher], moved, 29, 30)).toEqual(["Draining", "Drained"]);
});

test("a shard that still serves an object with no owner left takes it back, to release it", () => {
  expect(states([notSelecting], { owner: "uninstalled", serving: true, routedHere: true }, 0)).toEqual([
    "Claiming",
  ]);
});

test("a living shard whose selector cannot be read keeps its objects", () => {
  const newer = peer("newer", { selector: undefined });
  expect(states([self, newer], { owner: "newer" }, 1e6)).toEqual(["Ignored"]);
  expect(states([self, { ...newer, alive: false }], { owner: "newer" }, 0)).toEqual(["Claiming"]);
});

test("a new owner is taking over until it has written the routes", () => {
  const claimed = { owner: "self", previous: "lower" };
  expect(states([self], { ...claimed, routesPending: true }, 59, 60)).toEqual([
    "TakingOver",
    "TakingOver, stuck",
  ]);
  expect(states([self], claimed, 1e6)).toEqual(["Owned"]);
  expect(states([self], { owner: "self", routesPending: true }, 1e6)).toEqual(["Owned"]);
});

test("a wait that was reported as stuck stays so after a restart, and ends when the traffic has moved", () => {
  const reported = { owner: "self", reportedStuck: true };
  expect(states([self, higher], reported, 0)).toEqual(["HandingOver, stuck"]);
  expect(states([self], { ...reported, previous: "lower", routesPending: true }, 0)).toEqual([
    "TakingOver, stuck",
  ]);
  expect(states([self], { ...reported, previous: "lower" }, 0)).toEqual(["Owned"]);
});

test("a wait for a winner that may be dead is not called stuck, and is looked at again soon", () => {
  const facts = factsOf([self, higher], { owner: "self", winnerMayBeDead: true });
  expect(handoverOf(facts, 60_000, periods)).toMatchObject({ stuck: false, requeueAfterMs: 2000 });
});

test("traffic that only a dead shard could move is stuck at once", () => {
  const moved = { owner: "higher", serving: true, routedHere: true };
  expect(states([self, higher], moved, 0)).toEqual(["Rerouting"]);
  expect(states([notSelecting, { ...higher, alive: false }], moved, 0)).toEqual(["Rerouting, stuck"]);
});

test("a state names the shards that it waits for, and how long it has waited", () => {
  const handover = (peers: Peer[], given: object) => handoverOf(factsOf(peers, given), 5000, periods);
  expect(handover([self, higher, peer("highest", { priority: 2 })], {})).toEqual({
    state: "Standby",
    waitingFor: ["highest", "higher"],
    elapsedMs: 5000,
    stuck: false,
    requeueAfterMs: 115_000,
  });
  expect(handover([self, higher], { owner: "self" }).waitingFor).toEqual(["higher"]);
  expect(handover([self], { owner: "self", previous: "old", routesPending: true }).waitingFor).toEqual([
    "old",
  ]);
});

test("without an event, no state changes before its requeueAfterMs", async () => {
  const candidates = [higher, peer("lower", { priority: -1 }), peer("down", { alive: false })];
  const given = fc.record({
    owner: fc.constantFrom(undefined, "self", "higher", "lower", "down", "uninstalled"),
    previous: fc.constantFrom(undefined, "lower"),
    serving: fc.boolean(),
    routedHere: fc.boolean(),
    routesPending: fc.boolean(),
    reportedStuck: fc.boolean(),
    winnerMayBeDead: fc.boolean(),
  });
  const time = fc.nat(200_000);
  await fc.assert(
    fc.property(
      fc.constantFrom(self, notSelecting),
      fc.subarray(candidates),
      given,
      time,
      time,
      (own, others, state, at, wait) => {
        const facts = factsOf([own, ...others], state);
        const now = handoverOf(facts, at, periods);
        expect(now.requeueAfterMs).toBeGreaterThan(0);
        expect(handoverOf(facts, at + Math.min(wait, now.requeueAfterMs - 1), periods).state).toBe(now.state);
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  [[notSelecting], "self", { state: "Unselected" }],
  [[peer("down", { ready: false })], undefined, { state: "NoShardReady", selecting: ["down"] }],
  [[self], undefined, { state: "AwaitingClaim", winner: "self" }],
  [[self, higher], "self", { state: "AwaitingClaim", winner: "higher" }],
  [[self, peer("tied")], "self", { state: "Owned", overlap: ["self", "tied"] }],
])("ownership as any reader sees it, case %#", (peers, owner, expected) => {
  const { resource, assignment } = factsOf(peers, { owner });
  expect(ownershipOf(resource, assignment)).toEqual(expected);
});

test("a shard's drain and its change of selector are read from its status", () => {
  const shard = (status?: object): any => ({ status });
  const drained = (status: string, departing: number) =>
    shard({ conditions: [{ type: "Drained", status }], departing });
  expect([shard(), drained("False", 2), drained("True", 0)].map(drainProgress)).toEqual([
    { state: "NotStarted", departing: 0 },
    { state: "InProgress", departing: 2 },
    { state: "Done", departing: 0 },
  ]);
  const statuses = [{ selector: "all" }, { selector: "labels: a", departing: 1 }, { selector: "labels: a" }];
  expect(statuses.map((status) => selectorChangeProgress(shard(status), "labels: a").state)).toEqual([
    "NotStarted",
    "InProgress",
    "Done",
  ]);
});
