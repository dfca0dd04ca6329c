import { expect, test } from "@jest/globals";
import { requestOf } from "../../../../services/cli/savings/pod-requests.ts";

const asks = (cpu: unknown) => ({ resources: { requests: { cpu } } });
const limited = (cpu: string) => ({ resources: { limits: { cpu } } });
const sidecar = (cpu: string) => ({ ...asks(cpu), restartPolicy: "Always" });

test.each<[string, any, number | undefined]>([
  ["containers add up", { containers: [asks("250m"), asks("1"), {}] }, 1.25],
  ["a limit stands in for a request", { containers: [limited("2"), asks("1")] }, 3],
  [
    "a request beats a limit",
    { containers: [{ resources: { requests: { cpu: "0" }, limits: { cpu: "2" } } }] },
    0,
  ],
  ["a sidecar keeps running", { initContainers: [sidecar("500m")], containers: [asks("1")] }, 1.5],
  ["a small init container adds nothing", { initContainers: [asks("500m")], containers: [asks("1")] }, 1],
  [
    "a large init container runs beside the earlier sidecars",
    { initContainers: [sidecar("1"), asks("8"), sidecar("2")], containers: [asks("1")] },
    9,
  ],
  ["the pod's own request wins", { ...asks("4"), containers: [asks("1")] }, 4],
  ["the pod's limit yields to its containers", { ...limited("4"), containers: [asks("1")] }, 1],
  ["the pod's limit counts without them", { ...limited("4"), containers: [{}] }, 4],
  ["no request is unknown", { containers: [{}] }, undefined],
  ["no template is unknown", undefined, undefined],
  ["containers that are no list are unknown", { containers: 3 }, undefined],
])("%s", (_, spec, cores) => {
  expect(requestOf(spec, "cpu")).toBe(cores);
});

test.each([
  ["128Mi", 128 * 2 ** 20],
  ["1.5Gi", 1.5 * 2 ** 30],
  ["1G", 1e9],
  ["129e6", 129e6],
  [1024, 1024],
  ["much", undefined],
  ["Gi", undefined],
  ["1GB", undefined],
  ["-1", undefined],
])("the quantity %j is %j bytes", (memory, bytes) => {
  expect(requestOf({ containers: [{ resources: { requests: { memory } } }] } as any, "memory")).toBe(bytes);
});
