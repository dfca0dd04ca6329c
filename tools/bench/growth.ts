/**
 * One shard takes 1,000 objects, and then 10,000 in ten namespaces. After that, one at a time, a shard takes over the
 * share that it would have as one of five or of ten. Only the shard that is being measured runs.
 */
import { DRAIN_ANNOTATION, SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { HTTP_SCALED_OBJECTS, SHARDS } from "../../shared/api/resources.ts";
import { unique } from "../../test/support/names.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench } from "./support/bench.ts";
import * as fleet from "./support/controller/fleet.ts";
import { cpuMs } from "./support/usage.ts";

const PER_NAMESPACE = 1000;
const EDITS = 300;

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  const all = await Promise.all(Array.from({ length: 10 }, () => sb.namespace("growth", {})));
  const shares = [
    { subject: "1 of 1", namespaces: all.slice(1), selector: { all: true } },
    { subject: "1 of 5, list", namespaces: all.slice(0, 2), selector: { namespaces: all.slice(0, 2) } },
    { subject: "1 of 10, list", namespaces: [all[2]!], selector: { namespaces: [all[2]] } },
    { subject: "1 of 10, labels", namespaces: [all[3]!], selector: { labels: `tenant=${all[3]}` } },
    { subject: "1 of 10, annotations", namespaces: [all[4]!], selector: { annotations: `tenant=${all[4]}` } },
  ];
  const drain = (name: string, value: string | null) =>
    sb.patch(SHARDS, SYSTEM_NAMESPACE, name, { metadata: { annotations: { [DRAIN_ANNOTATION]: value } } });
  const shards = await Promise.all(
    shares.map(async ({ selector }, i) => {
      const shard = await sb.installShard(`share-${i}`, {
        selector,
        shard: { priority: i },
        gateway: { parentRefs: [{ name: "none" }] },
      });
      await drain(shard.name, "true");
      const pods = await fleet.onePodEach(shard);
      // A stopped pod's counter stands still, and cannot be read.
      return { release: shard, pods, receivedWhenStopped: fleet.receivedKiB(pods.interceptor) };
    }),
  );
  await fleet.quieten(sb);
  for (const { pods } of shards) for (const pod of Object.values(pods)) await pod.stop();

  const filled: string[] = [];
  const fill = async (namespaces: string[]): Promise<void> => {
    for (const namespace of namespaces) {
      await fleet.createWorkloads(sb, namespace, PER_NAMESPACE);
      await fleet.createRouteObjects(sb, namespace, PER_NAMESPACE, { tenant: namespace });
      filled.push(namespace);
    }
  };
  /** Starts a shard, which finds the objects of `namespaces` to take. */
  const measure = async (subject: string, shard: (typeof shards)[number], namespaces: string[]) => {
    const { release, pods, receivedWhenStopped } = shard;
    const count = namespaces.length * PER_NAMESPACE;
    const received = () => fleet.receivedKiB(pods.interceptor);
    const began = performance.now();
    await drain(release.name, null);
    for (const pod of Object.values(pods)) await pod.start();
    await fleet.untilReady(sb, namespaces, count, release.name);
    const msPerObject = (performance.now() - began) / count;
    // When the shard finds the stopped shards dead it reconciles all objects, which must not count as rest or as an edit.
    const deadPeers = async () => (await release.object()).status?.deadPeers;
    await waitFor(async () => (await deadPeers())?.length === shards.length - 1, { timeoutMs: 300_000 });
    // The scaler's paced writes of `Awake` go on long after Ready, and take too little CPU to be noticed.
    await fleet.finalWriteCount(sb);
    await fleet.untilQuiet(Object.values(pods));
    const idle = await fleet.cpuPercent(Object.values(pods), 20);
    const memory = Object.entries(pods).map(([component, pod]) => fleet.memoryOf(component, pod));

    const cpu = () => Object.values(pods).reduce((sum, pod) => sum + cpuMs(pod.pid()), 0);
    const before = { received: received(), cpu: cpu() };
    for (const namespace of filled) {
      await fleet.forEachApp(EDITS / filled.length, (app) =>
        sb.patch(HTTP_SCALED_OBJECTS, namespace, app, { metadata: { labels: { edit: unique("by") } } }),
      );
    }
    await fleet.untilQuiet(Object.values(pods));
    const values = {
      "From the start until Ready, per object taken (ms)": msPerObject,
      "Meanwhile, one process receives (MiB)": (before.received - receivedWhenStopped) / 1024,
      ...Object.assign({}, ...memory),
      "Idle, all three processes (% of a core)": idle,
      "300 edits cluster-wide: CPU (ms)": cpu() - before.cpu,
      "300 edits cluster-wide: one process receives (KiB)": received() - before.received,
    };
    bench.record(subject, values);
    // The run is long, so each share is shown as soon as it is known.
    console.error(subject, values);
    shard.receivedWhenStopped = received();
    for (const pod of Object.values(pods)) await pod.stop();
  };

  await fill(all.slice(0, 1));
  await measure("1 of 1, with 1,000", shards[0]!, all.slice(0, 1));
  await fill(all.slice(1));
  for (const [i, { subject, namespaces }] of shares.entries()) await measure(subject, shards[i]!, namespaces);
}
