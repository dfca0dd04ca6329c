import { expect, test } from "@jest/globals";
import { parseConfig } from "../../../shared/config/load.ts";
import { findSchemaProblem } from "../../../shared/model/http-route-schema.ts";
import { prune, type Schema } from "../../../shared/kube/openapi.ts";

test("pruning drops the fields that a schema lacks, except where it keeps unknown ones", () => {
  const schema: Schema = {
    properties: {
      list: { items: { properties: { known: {} } } },
      map: { additionalProperties: { type: "string" } },
      open: { "x-kubernetes-preserve-unknown-fields": true, properties: { closed: {} } },
    },
  };
  const value = {
    list: [{ known: 1, new: 2 }],
    map: { a: "b" },
    open: { a: 1, closed: { b: 2 } },
    constructor: 3,
  };
  expect(prune(schema, value)).toEqual({ list: [{ known: 1 }], map: { a: "b" }, open: { a: 1, closed: {} } });
  expect(prune(undefined, value)).toBe(value);
});

const filters = { items: { properties: { type: {}, requestMirror: { properties: { backendRef: {} } } } } };
/** As in v1.2: with timeouts, and without a mirror's percent. */
const v12 = {
  properties: {
    rules: {
      items: {
        properties: { matches: { maxItems: 64 }, timeouts: { properties: { request: {} } }, filters },
      },
    },
  },
};

test.each([
  [{}, undefined],
  [
    { mirror: "gateway" },
    expect.stringMatching(/lacks spec.rules.filters.requestMirror.percent; .* v1.3 or later/),
  ],
  [
    { routeTemplate: { filters: [{ type: "CORS", cors: {} }] } },
    expect.stringMatching(/lacks spec.rules.filters.cors; correct gateway.routeTemplate.filters/),
  ],
])("a CRD is faulted only for what the shard would use: %j", (gateway, message) => {
  const config = parseConfig(JSON.stringify({ selector: { all: true }, gateway }), "blue");
  expect(findSchemaProblem(v12, config.gateway)?.message).toEqual(message);
});
