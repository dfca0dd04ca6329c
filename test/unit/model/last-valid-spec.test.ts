import { expect, test } from "@jest/globals";
import { LAST_VALID_SPEC_ANNOTATION } from "../../../shared/api/names.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { Store } from "../../../shared/kube/store.ts";
import { formatRecord } from "../../../shared/model/last-valid-spec.ts";
import { ShardView } from "../../../shared/ownership/shard-view.ts";
import { routeResource } from "../../support/objects.ts";

/** The hosts that a process which has just started serves for an object with a faulty spec and this record. */
function hostsServed(record: string | undefined) {
  const identity = {
    name: "blue",
    selector: parseSelector({ all: true }),
    allowedHosts: [{ host: "*.example.com" }],
  };
  const view = new ShardView(identity, {
    objects: new Store(),
    namespaces: new Store(),
    namespaceGrants: new Store(),
  });
  const metadata = { generation: 2, annotations: { [LAST_VALID_SPEC_ANNOTATION]: record ?? "" } };
  return view
    .read(routeResource("shop", metadata, { hosts: ["bank.test"] }))
    .route?.matches.map(({ host }) => host);
}

const recordOf = (name: string, spec = {}) =>
  formatRecord(routeResource(name), { generation: 1, spec: routeResource(name, {}, spec).spec });

test("a recorded spec is served", () => {
  expect(hostsServed(recordOf("shop"))).toEqual(["shop.example.com"]);
});

test.each([
  ["was copied from another object", recordOf("other")],
  ["has a host that is not allowed", recordOf("shop", { hosts: ["bank.test"] })],
  ["has the wrong types", recordOf("shop", { hosts: 5 })],
  ["is not JSON", "{"],
])("a record that %s is not", (_, record) => {
  expect(hostsServed(record)).toBeUndefined();
});
