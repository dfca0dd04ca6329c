import { expect, test } from "@jest/globals";
import { componentName } from "../../../shared/api/names.ts";
import type { Lease } from "../../../shared/kube/leader-election.ts";
import { Store } from "../../../shared/kube/store.ts";
import { Liveness } from "../../../shared/ownership/liveness.ts";

function timeline(otherLease: Lease["spec"] = { holderIdentity: "pod", leaseDurationSeconds: 6 }) {
  let now = 0;
  const leases = new Store<Lease>();
  const liveness = new Liveness(leases, () => now, 60_000, 6000);
  liveness.track(["self", "other"]);
  /** Lets seconds pass, in each of which the named shards renew. */
  const pass = (seconds: number, ...renewing: string[]) => {
    for (let i = 0; i < seconds; i++) {
      now += 1000;
      for (const shard of renewing) {
        const spec = shard === "other" ? otherLease : undefined;
        leases.set({ kind: "Lease", metadata: { name: componentName(shard, "controller") }, spec });
      }
    }
  };
  return { liveness, pass };
}

test("a shard is dead after failoverAfter of silence, and alive again with its next renewal", () => {
  const { liveness, pass } = timeline();
  pass(5, "self", "other");
  expect(liveness.mayBeDead("other")).toBe(false);
  pass(59, "self");
  expect([liveness.isAlive("other"), liveness.mayBeDead("other")]).toEqual([true, true]);
  pass(1, "self");
  expect(liveness.isAlive("other")).toBe(false);
  pass(1, "other");
  expect(liveness.isAlive("other")).toBe(true);
});

test("an outage of the API server does not count as the others' silence", () => {
  const { liveness, pass } = timeline();
  pass(5, "self", "other");
  pass(600);
  expect(liveness.isAlive("other")).toBe(true);
  pass(59, "self");
  expect(liveness.isAlive("other")).toBe(true);
});

test("a shard with a long lease is alive between its renewals, and while it changes its leader", () => {
  const { liveness, pass } = timeline({ holderIdentity: "pod", leaseDurationSeconds: 300 });
  pass(2, "self", "other");
  pass(75, "self");
  expect([liveness.isAlive("other"), liveness.mayBeDead("other")]).toEqual([true, false]);
  pass(1, "self", "other");
  pass(310, "self");
  expect([liveness.isAlive("other"), liveness.mayBeDead("other")]).toEqual([true, true]);
  pass(140, "self");
  expect(liveness.isAlive("other")).toBe(false);
});

test.each([
  ["a little longer than ours", { holderIdentity: "pod", leaseDurationSeconds: 15 }],
  ["long but released", { leaseDurationSeconds: 300 }],
])("a shard whose lease is %s is dead after failoverAfter", (_, lease) => {
  const { liveness, pass } = timeline(lease);
  pass(2, "self", "other");
  pass(59, "self");
  expect(liveness.isAlive("other")).toBe(true);
  pass(1, "self");
  expect(liveness.isAlive("other")).toBe(false);
});
