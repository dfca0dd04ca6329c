import { describe, expect, test } from "@jest/globals";
import { findMissingTargetPort } from "../../../services/scaler/policy/service-checks.ts";
import { observed, served, slice } from "./fixtures.ts";

const ASLEEP = slice("none");
const WITHOUT_PORT = { ...slice("ready"), ports: [] };
const WITH_PORT = { ...slice("ready"), ports: [{ port: 8080 }] };

/** The report after a scaler has seen each `targetPort` with its slice, in turn. */
function reportAfter(...steps: [targetPort: string, slice: object][]) {
  let message: string | undefined;
  for (const [targetPort, seen] of steps) {
    const spec = { ports: [{ port: 80, targetPort }] };
    const backends = [{ kind: "Service", metadata: { namespace: "store", name: "shop" }, spec }];
    const reported = message === undefined ? undefined : { reason: "TargetPortNotFound", message };
    message = findMissingTargetPort(observed({ backends, slices: [seen] }), served().route, reported);
  }
  return message;
}

describe("a targetPort that no pod names", () => {
  test("is reported once a pod is ready, and then also while the app sleeps", () => {
    expect(reportAfter(["typo", ASLEEP])).toBeUndefined();
    expect(reportAfter(["typo", WITHOUT_PORT], ["typo", ASLEEP])).toContain("targetPort typo");
  });

  test("is no longer reported once a pod has it, or the sleeping app's Service names another", () => {
    expect(reportAfter(["http", WITHOUT_PORT], ["http", WITH_PORT])).toBeUndefined();
    expect(reportAfter(["typo", WITHOUT_PORT], ["http", ASLEEP])).toBeUndefined();
  });

  test("is not held against its correction, although the app sleeps before the new slice is seen", () => {
    expect(
      reportAfter(["typo", WITHOUT_PORT], ["http", WITHOUT_PORT], ["http", WITHOUT_PORT], ["http", ASLEEP]),
    ).toBeUndefined();
  });

  test("is reported by its new name if the correction is wrong too", () => {
    expect(reportAfter(["typo", WITHOUT_PORT], ["htp", WITHOUT_PORT])).toContain("targetPort htp");
  });
});
