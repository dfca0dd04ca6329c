import { expect, test } from "@jest/globals";
import { nextStep } from "../../../services/controller/ownership/next-step.ts";
import { assign } from "../../../shared/ownership/assign.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { ownedBy, peer, routeResource } from "../../support/objects.ts";

const periods = { drainPeriod: 30_000, gracePeriod: 120_000, failoverAfter: 60_000, hookTimeout: 0 };
const self = peer("self");
const notSelecting = peer("self", {}, { labels: "other" });
const higher = peer("higher", { priority: 1 });

/** The step of shard `self` at each of some seconds. */
function steps(
  peers: Peer[],
  state: { owner?: string; serving?: boolean; routedHere?: boolean },
  ...seconds: number[]
) {
  const { owner, serving = false, routedHere = false } = state;
  const resource = routeResource("shop", { labels: owner ? ownedBy(owner) : {} });
  const facts = {
    shard: "self",
    resource,
    namespaceLabels: {},
    peers,
    assignment: assign(resource, {}, peers),
    selected: !peers.includes(notSelecting),
    owned: owner === "self",
    held: owner === "self" || serving,
    routedHere,
  };
  return seconds.map((at) => {
    const step = nextStep(facts, at * 1000, periods);
    if (step.do === "drain" && step.quiet) return "drain: quiet";
    return step.do === "keep" && step.trouble ? `keep: ${step.trouble.reason}` : step.do;
  });
}

test("the winner claims at once", () => {
  expect(steps([self], {}, 0)).toEqual(["claim"]);
  expect(steps([self, peer("lower", { priority: -1 })], { owner: "lower" }, 0)).toEqual(["claim"]);
});

test("each shard ahead gets failoverAfter to claim", () => {
  expect(steps([self, higher, peer("highest", { priority: 2 })], {}, 0, 119, 120)).toEqual([
    "wait",
    "wait",
    "claim",
  ]);
});

test("an object is never taken from an owner that ranks higher, however long the winner takes", () => {
  expect(steps([self, higher, peer("highest", { priority: 2 })], { owner: "higher" }, 0, 1e6)).toEqual([
    "ignore",
    "ignore",
  ]);
});

test("an owner keeps working until another claim lands, and reports a long wait", () => {
  expect(steps([self, higher], { owner: "self" }, 0, 59, 60, 1e6)).toEqual([
    "keep",
    "keep",
    "keep: HandoverStuck",
    "keep: HandoverStuck",
  ]);
});

test("an object that nobody selects is served for the grace period", () => {
  expect(steps([notSelecting], { owner: "self" }, 0, 119, 120)).toEqual([
    "keep: Unclaimed",
    "keep: Unclaimed",
    "release",
  ]);
});

test("an object whose only other shard is down is kept, not released", () => {
  expect(steps([notSelecting, peer("down", { alive: false })], { owner: "self" }, 1e6)).toEqual([
    "keep: HandoverStuck",
  ]);
});

test("a drain is quiet only once no route has sent here for the drain period", () => {
  const moved = { owner: "higher", serving: true };
  expect(steps([self, higher], { ...moved, routedHere: true }, 1e6)).toEqual(["drain"]);
  expect(steps([self, higher], moved, 29, 30)).toEqual(["drain", "drain: quiet"]);
});

test("a shard that still serves an object with no owner left takes it back, to release it", () => {
  expect(steps([notSelecting], { owner: "uninstalled", serving: true, routedHere: true }, 0)).toEqual([
    "claim",
  ]);
});

test("a living shard whose selector cannot be read keeps its objects", () => {
  const newer = peer("newer", { selector: undefined });
  expect(steps([self, newer], { owner: "newer" }, 1e6)).toEqual(["ignore"]);
  expect(steps([self, { ...newer, alive: false }], { owner: "newer" }, 0)).toEqual(["claim"]);
});
