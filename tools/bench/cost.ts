/** What a shard of 50 apps costs in each profile: alone, beside 99 other shards, and beside 20,000 Services of others. */
import { setTimeout as sleep } from "node:timers/promises";
import { ENDPOINT_SLICES, SERVICES } from "../../shared/api/resources.ts";
import { hasPeers, startAddOn } from "../../test/support/peers.ts";
import type { Pod } from "../../test/support/pod.ts";
import type { Sandbox } from "../../test/support/sandbox.ts";
import { apiServerLoad } from "./support/api-server.ts";
import type { Bench, Values } from "./support/bench.ts";
import * as fleet from "./support/controller/fleet.ts";
import { IdleShards } from "./support/cost/idle-shards.ts";
import { memoryMiB } from "./support/usage.ts";

const APPS = 50;
const REQUESTS = 500;
const FOREIGN = { namespaces: 20, servicesEach: 1000 };
/** V8 gives memory back some seconds after the work ends. */
const SETTLE_MS = 30_000;
const REST_S = 30;

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  await fleet.quieten(sb);
  await sb.program("kube-controller-manager").start();
  const namespace = await sb.namespace("ours", { team: "ours" });
  await fillNamespace(sb, namespace);
  const shard = await sb.installShard("ours", {
    selector: { namespaceSelector: "team=ours" },
    gateway: { parentRefs: [{ name: "none" }] },
    compact: { replicas: 1 },
    hooks: { enabled: false },
  });
  const warm = await sb.app({ namespace, replicas: 1, spec: { replicas: { min: 1 } }, wait: false });
  await fleet.untilReady(sb, [namespace], APPS);

  /** Each change of profile brings new pods, so no measurement inherits another's memory. */
  const measure = (setting: string) => {
    const inProfile = (profile: string) => async () => {
      await shard.upgrade({ profile, commonLabels: { run: String(Date.now()) } });
      const load = warm.load({ via: await shard.proxy(), concurrency: 4 });
      await load.more(REQUESTS);
      const { failures } = await load.stop();
      if (failures.length > 0) throw new Error(`${failures.length} requests failed: ${failures[0]}`);
      return atRest(await shard.pods(), setting);
    };
    return bench.alternate(1, { compact: inProfile("compact"), separate: inProfile("separate") });
  };
  await measure("alone");

  if (hasPeers()) {
    const theirs = await sb.namespace("theirs", {});
    await fillNamespace(sb, theirs);
    const addOn = await startAddOn(sb, { watchNamespace: theirs });
    const parts = ["operator", "interceptor", "scaler"] as const;
    const pods = (await Promise.all(parts.map((part) => addOn.pods(part)))).flat();
    bench.record("add-on", await atRest(pods, "alone"));
    for (const pod of pods) await pod.stop();
  }

  const others = new IdleShards(sb);
  for (const count of [25, 50, 100]) {
    await others.growTo(count - 1);
    bench.record(`${count} shards`, await apiServerLoad(sb, () => sleep(REST_S * 1000)));
  }
  await measure("beside 99 shards");
  await others.remove();

  await createForeignServices(sb);
  await measure("beside 20,000 Services");
}

/** All but one of the apps. The last is one with a pod. */
async function fillNamespace(sb: Sandbox, namespace: string): Promise<void> {
  await fleet.createWorkloads(sb, namespace, APPS - 1);
  await fleet.createRouteObjects(sb, namespace, APPS - 1);
}

async function atRest(pods: readonly Pod[], setting: string): Promise<Values> {
  await sleep(SETTLE_MS);
  const sum = (field: "VmRSS" | "RssAnon") =>
    pods.reduce((total, pod) => total + memoryMiB(pod.pid(), field), 0);
  return {
    [`Idle, ${setting} (% of a core)`]: await fleet.cpuPercent(pods, REST_S),
    [`Resident, ${setting} (MiB)`]: sum("VmRSS"),
    [`Of that private, ${setting} (MiB)`]: sum("RssAnon"),
  };
}

async function createForeignServices(sb: Sandbox): Promise<void> {
  for (let i = 0; i < FOREIGN.namespaces; i++) {
    const namespace = await sb.namespace("foreign", {});
    await fleet.forEachApp(FOREIGN.servicesEach, async (name) => {
      await sb.kube.create<any>(SERVICES, {
        metadata: { namespace, name },
        spec: { clusterIP: "None", ports: [{ port: 8080 }] },
      });
      await sb.kube.create<any>(ENDPOINT_SLICES, {
        metadata: { namespace, name, labels: { "kubernetes.io/service-name": name } },
        addressType: "IPv4",
      });
    });
  }
}
