/** A whole namespace moves to another shard, in three sizes. */
import { NAMESPACES } from "../../shared/api/resources.ts";
import { servesLabel } from "../../shared/api/names.ts";
import type { Bench } from "./support/bench.ts";
import * as fleet from "./support/controller/fleet.ts";
import { cpuMs } from "./support/usage.ts";

const SIZES = [500, 1000, 2000];

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  const namespaces = await Promise.all(SIZES.map(() => sb.namespace("move", { shard: "from" })));
  const shards = await Promise.all(
    ["from", "to"].map((name) =>
      sb.installShard(name, {
        selector: { namespaceSelector: `shard=${name}` },
        gateway: { parentRefs: [{ name: "none" }] },
        handover: { drainPeriod: "1s", failoverAfter: "30m" },
      }),
    ),
  );
  await fleet.quieten(sb);
  const pods = (await Promise.all(shards.map((shard) => shard.pods()))).flat();
  const processes = [...pods, sb.program("kube-apiserver"), sb.program("etcd")];
  const cpu = () => processes.reduce((sum, each) => sum + cpuMs(each.pid()), 0);

  for (const [i, count] of SIZES.entries()) {
    const namespace = namespaces[i]!;
    await fleet.createWorkloads(sb, namespace, count);
    await Promise.all([
      fleet.untilReady(sb, [namespace], count),
      fleet.createRouteObjects(sb, namespace, count),
    ]);
    await fleet.finalWriteCount(sb);

    const [began, cpuBefore] = [performance.now(), cpu()];
    await Promise.all([
      fleet.untilAll(sb, [namespace], count, ({ metadata }) => !metadata.labels?.[servesLabel("from")]),
      sb.patch(NAMESPACES, "", namespace, { metadata: { labels: { shard: "to" } } }),
    ]);
    bench.record(`${count} objects`, {
      "Until the old shard has let go, per object (ms)": (performance.now() - began) / count,
      "CPU of both shards, the API server and etcd, per object (ms)": (cpu() - cpuBefore) / count,
    });
  }
}
