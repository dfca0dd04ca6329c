/** Shards of other releases read the Shard that the chart writes. test/unit/versions pins the other shared formats. */
import { expect, test } from "@jest/globals";
import { render } from "../../support/chart.ts";
import { SELECTOR, SHARD_SPEC } from "../../support/released-shard.ts";

test("the chart writes this Shard", async () => {
  const objects = await render({ selector: SELECTOR, shard: { priority: 7, pool: "east", drain: true } });
  const { apiVersion, metadata, spec } = objects.find(({ kind }) => kind === "Shard");
  expect([apiVersion, metadata.namespace, metadata.name]).toEqual([
    "shardgate.dev/v1alpha1",
    "shardgate-system",
    "blue",
  ]);
  expect(spec).toEqual(SHARD_SPEC);
  expect(metadata.annotations).toEqual({
    "shardgate.dev/h2c-port": "8082",
    "shardgate.dev/environments": "true",
    "shardgate.dev/slots": "true",
    "shardgate.dev/mirror-port-closed": "true",
  });
});
