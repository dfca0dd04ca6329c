/** From a signal to the leader until a change made at that moment has been handled, and a deleted child's return. */
import { HTTP_ROUTES, LEASES } from "../../shared/api/resources.ts";
import { hasPeers, startAddOn } from "../../test/support/peers.ts";
import type { Pod } from "../../test/support/pod.ts";
import type { Sandbox } from "../../test/support/sandbox.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench } from "./support/bench.ts";
import { untilReady } from "./support/controller/fleet.ts";

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  const [ours, theirs] = [await sb.namespace("ours", {}), await sb.namespace("theirs", {})];
  const shard = await sb.installShard("bench", {
    selector: { namespaces: [ours] },
    controller: { replicas: 2 },
  });
  const addOn = hasPeers()
    ? await startAddOn(sb, { watchNamespace: theirs, components: ["operator"] })
    : undefined;
  await addOn?.scale("operator", 2);

  const addOnLeader = () =>
    waitFor(async () => {
      const [lease] = await sb.kube.list<any>(LEASES, { namespace: addOn!.namespace });
      return (
        (await addOn!.pods("operator")).find(({ name }) => lease?.spec.holderIdentity?.startsWith(name)) ??
        false
      );
    });
  const subject = (namespace: string, leader: () => Promise<Pod>, pods: () => Promise<Pod[]>) => {
    let objects = 0;
    return async () => {
      const values: Record<string, number> = {};
      for (const signal of ["SIGKILL", "SIGTERM"] as const) {
        await waitFor(async () => (await pods()).every(({ ready }) => ready));
        const pod = await leader();
        const began = performance.now();
        await pod.stop(signal);
        await Promise.all([untilReady(sb, [namespace], ++objects), sb.app({ namespace, wait: false })]);
        values[`A new leader works, after ${signal} (s)`] = (performance.now() - began) / 1000;
        await pod.start();
      }
      return values;
    };
  };
  await bench.alternate(3, {
    Shardgate: subject(
      ours,
      () => shard.leader("controller"),
      () => shard.pods("controller"),
    ),
    ...(addOn && { "add-on": subject(theirs, addOnLeader, () => addOn.pods("operator")) }),
  });

  const { name } = await sb.app({ namespace: ours });
  for (let i = 0; i < 10; i++)
    bench.record("Shardgate", { "A deleted HTTPRoute is back (ms)": await timeToReturn(sb, ours, name) });
}

async function timeToReturn(sb: Sandbox, namespace: string, name: string): Promise<number> {
  const began = performance.now();
  await sb.kube.delete(HTTP_ROUTES, { metadata: { namespace, name } });
  await waitFor(async () => (await sb.kube.get(HTTP_ROUTES, namespace, name)) !== undefined);
  return performance.now() - began;
}
