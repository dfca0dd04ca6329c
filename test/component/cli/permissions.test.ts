import { expect, test } from "@jest/globals";
import { neededPermissions } from "../../../services/cli/doctor/rbac.ts";
import { checkConfig } from "../../../shared/config/load.ts";
import { grantsOf, render } from "../../support/chart.ts";

test.each([
  { selector: { all: true } },
  {
    selector: { namespaces: ["x", "y"], namespaceSelector: "a=b" },
    frontServices: { enabled: true },
    gateway: { parentRefs: [{ name: "g" }] },
    scaling: {
      mode: "keda",
      chooseVictims: true,
      extraWorkloads: [{ apiGroup: "argoproj.io", resource: "rollouts" }],
    },
  },
])("doctor asks for no permission that the chart does not grant: %#", async (values) => {
  const grants = grantsOf(await render(values));
  const lacking = neededPermissions(checkConfig(values, "blue"), "home").filter(
    ({ component, group, verb, resource, subresource, namespace }) =>
      !grants.some(
        (grant) =>
          [grant.component, grant.group, grant.verb, grant.resource].join() ===
            [component, group, verb, subresource ? `${resource}/${subresource}` : resource].join() &&
          ["", namespace].includes(grant.namespace),
      ),
  );
  expect(lacking).toEqual([]);
});
