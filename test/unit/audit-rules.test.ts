import { expect, test } from "@jest/globals";
import { OWNER_LABEL } from "../../shared/api/names.ts";
import { breaches } from "../e2e/faults/support/audit-rules.ts";

const write = (shard: string, resource: string, code = 200, labels?: object) => ({
  shard,
  resource,
  code,
  body: { metadata: { resourceVersion: "1", labels } },
});
const claim = (shard: string, code = 200) =>
  write(shard, "interceptorroutes", code, { [OWNER_LABEL]: shard });
const status = (shard: string) => write(shard, "interceptorroutes/status");
const route = (shard: string) => write(shard, "httproutes");
const FOREIGN = "a write to another shard's object";

test.each([
  ["a handover", [claim("a"), route("a"), claim("b"), route("a"), route("b"), status("b")], []],
  ["a write after another's claim", [claim("a"), claim("b"), status("a")], [FOREIGN]],
  [
    "a route after the new owner's",
    [claim("b"), route("b"), route("a")],
    ["a former owner overwrote a newer route"],
  ],
  ["a refused claim", [claim("a"), claim("b", 409), status("b")], [FOREIGN]],
  ["an unanswered claim that was stored", [claim("a"), claim("b", 504), status("b"), status("a")], [FOREIGN]],
  ["an unanswered claim that was lost", [claim("a"), claim("b", 504), status("a")], []],
  ["an unanswered first claim", [claim("a", 504), route("a"), status("a")], []],
  ["an unanswered claim that another overtook", [claim("b", 504), claim("a"), status("b")], [FOREIGN]],
  ["a blind write", [{ ...write("a", "httproutes", 409), body: {} }], ["a write without a precondition"]],
])("the fault tests' reading of the audit log: %s", (_, writes, expected) => {
  const common = { component: "controller", verb: "patch", namespace: "red", name: "app" };
  const found = breaches(writes.map((each, time) => ({ ...common, ...each, time })) as never);
  expect(found.map((line) => line.split(":")[0])).toEqual(expected);
});
