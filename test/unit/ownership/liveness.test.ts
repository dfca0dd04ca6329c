import { expect, test } from "@jest/globals";
import { componentName } from "../../../shared/api/names.ts";
import type { Lease } from "../../../shared/kube/leader-election.ts";
import { Store } from "../../../shared/kube/store.ts";
import { Liveness } from "../../../shared/ownership/liveness.ts";

function timeline() {
  let now = 0;
  const leases = new Store<Lease>();
  const liveness = new Liveness(leases, () => now, 60_000, 6000);
  liveness.track(["self", "other"]);
  /** Lets seconds pass, in each of which the named shards renew. */
  const pass = (seconds: number, ...renewing: string[]) => {
    for (let i = 0; i < seconds; i++) {
      now += 1000;
      for (const shard of renewing)
        leases.set({ kind: "Lease", metadata: { name: componentName(shard, "controller") } });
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
