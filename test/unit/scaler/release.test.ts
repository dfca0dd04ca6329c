import { expect, test } from "@jest/globals";
import { wakeIfStranded } from "../../../services/scaler/targets/release.ts";
import { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { Store } from "../../../shared/kube/store.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import { observed, served } from "./fixtures.ts";

const owned = served().resource;
const unowned = { ...owned, metadata: { ...owned.metadata, labels: {} } };

test.each([
  ["nothing", undefined, [1]],
  ["an object without an owner", unowned, [1]],
  ["an object with an owner", owned, []],
])("a sleeping app whose last route object gives way to %s", async (_, successor, expected) => {
  const written: number[] = [];
  const parts: any = {
    apps: { get: () => successor && { app: { served: [{ resource: successor }] } } },
    client: {
      readReplicas: async () => true,
      writeReplicas: async (_tracked: unknown, { replicas }: any) => written.push(replicas) > 0,
    },
    limiter: new FairLimiter(),
  };
  const context: any = { kube: { get: async () => successor }, signal: new AbortController().signal };
  const tracked: any = { app: observed(), cache: { scale: { replicas: 0 } } };
  await wakeIfStranded(tracked, parts, new Autoscalers(new Store(), new Store()), context);
  expect(written).toEqual(expected);
});
