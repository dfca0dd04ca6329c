import { expect, test } from "@jest/globals";
import { KubeError } from "../../../shared/kube/error.ts";

test.each([
  ["plain text", "upstream connect error\n", "HTTP 503: upstream connect error"],
  ["JSON that is no Status", "null", "HTTP 503: null"],
  ["a Status without a message", '{"details": null}', "HTTP 503"],
])("a response of %s still gives an error with its status", (_name, body, message) => {
  expect(KubeError.fromResponse(503, body)).toMatchObject({ status: 503, reason: "", message, details: {} });
});

test("only a 403 is an RBAC denial, whatever an admission webhook writes", () => {
  const message = 'admission webhook denied the request: you cannot patch resource "routes"';
  expect(new KubeError(400, "BadRequest", message).rbacDenial).toBeUndefined();
});
