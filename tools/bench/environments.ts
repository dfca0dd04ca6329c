/** What Shardgate adds to an Environment's wake-up, and what a whole fleet that is due at once does to the API server. */
import type { Bench } from "./support/bench.ts";
import { measureFleet } from "./support/environments/fleet.ts";
import { measureSteps } from "./support/environments/steps.ts";

export default async function (bench: Bench): Promise<void> {
  const sandbox = await bench.sandbox();
  // Two scalers, as the chart has by default, so both race for each step of a wake-up.
  const shard = await sandbox.installShard("environments", {
    selector: { namespaceSelector: "tenancy=shared" },
    gateway: { parentRefs: [] },
    scaler: { replicas: 2 },
  });
  const via = await (await shard.pods("interceptor"))[0]!.url(8080);
  await measureSteps(bench, sandbox, via);
  await measureFleet(bench, sandbox, via);
}
