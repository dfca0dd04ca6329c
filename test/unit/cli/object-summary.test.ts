import { expect, test } from "@jest/globals";
import { summarizeObject } from "../../../services/cli/cluster/object-summary.ts";
import { shard, subject } from "./fixtures.ts";

test.each([
  ["Pending", { owner: "" }, [shard("a")]],
  ["Pending", {}, [shard("a", { ready: false })]],
  ["Moving", {}, [shard("a"), shard("b", { priority: 1 })]],
  ["Unclaimed", {}, [shard("a", { draining: true })]],
  ["Overlap", {}, [shard("a"), shard("b")]],
  ["Served", {}, [shard("a"), shard("b", { priority: -1 })]],
  // A user who may not list the shards sees what the object itself says.
  ["Pending", { owner: "" }, undefined],
  ["Served", {}, undefined],
  ["NotReady", { reason: "ServiceNotFound" }, [shard("a")]],
])("an object is %s: %#", (state, options, shards) => {
  expect(summarizeObject(subject(options), shards).state).toBe(state);
});
