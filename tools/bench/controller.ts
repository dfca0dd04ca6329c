/** 1,000 new HTTPScaledObjects, a restart with nothing changed, and a shard at rest. */
import { setTimeout as sleep } from "node:timers/promises";
import { controlledBy } from "../../shared/api/meta.ts";
import { HTTP_ROUTES, HTTP_SCALED_OBJECTS } from "../../shared/api/resources.ts";
import { updateConditions } from "../../shared/kube/conditions.ts";
import { ownedBy } from "../../test/support/objects.ts";
import { hasPeers, startAddOn } from "../../test/support/peers.ts";
import type { Pod } from "../../test/support/pod.ts";
import type { Sandbox } from "../../test/support/sandbox.ts";
import { waitFor } from "../../test/support/wait.ts";
import type { Bench, Values } from "./support/bench.ts";
import * as fleet from "./support/controller/fleet.ts";
import { cpuMs } from "./support/usage.ts";

const COUNT = 1000;
const ROUNDS = 3;

export default async function (bench: Bench) {
  const sb = await bench.sandbox();
  const rounds = bench.options.rounds ?? ROUNDS;
  const namespaces = (prefix: string) =>
    Promise.all(Array.from({ length: rounds }, () => sb.namespace(prefix, {})));

  // Each round has a namespace and a controller of its own, so that none starts warm or with another's objects.
  const install = (tenants: string[], values: object) =>
    Promise.all(
      tenants.map((namespace) =>
        sb.installShard(namespace, {
          selector: { namespaces: [namespace] },
          gateway: { parentRefs: [{ name: "none" }] },
          ...values,
        }),
      ),
    );
  const [ours, small] = [await namespaces("ours"), await namespaces("small")];
  const shards = await install(ours, {});
  const compactShards = await install(small, { profile: "compact", compact: { replicas: 1 } });
  const compactPods = await Promise.all(compactShards.map(async (shard) => (await shard.pods())[0]!));
  const theirs = hasPeers() ? await namespaces("theirs") : [];
  const operators: Pod[] = [];
  for (const namespace of theirs) {
    const addOn = await startAddOn(sb, {
      namespace: `keda-${namespace}`,
      watchNamespace: namespace,
      components: ["operator"],
    });
    operators.push(...(await addOn.pods("operator")));
  }
  const bare = await namespaces("bare");
  await fleet.quieten(sb);
  for (const namespace of [...ours, ...small]) await fleet.createWorkloads(sb, namespace, COUNT);

  const server = (): number => cpuMs(sb.program("kube-apiserver").pid()) + cpuMs(sb.program("etcd").pid());
  const timeToReady = async (namespace: string, work: () => Promise<void>): Promise<Values> => {
    const [began, serverBefore] = [performance.now(), server()];
    await Promise.all([fleet.untilReady(sb, [namespace], COUNT), work()]);
    return {
      "1,000 objects all Ready (s)": (performance.now() - began) / 1000,
      "Meanwhile, CPU of the API server and etcd (s)": (server() - serverBefore) / 1000,
    };
  };

  const converge = async (
    namespace: string,
    pod: Pod,
    atRest: () => Promise<Values>,
    restart: boolean,
  ): Promise<Values> => {
    const [before, cpuBefore] = [await fleet.writeCount(sb), cpuMs(pod.pid())];
    const times = await timeToReady(namespace, () => fleet.createRouteObjects(sb, namespace, COUNT));
    const cpu = cpuMs(pod.pid()) - cpuBefore;
    const converged = await fleet.finalWriteCount(sb);
    const values = {
      ...times,
      "Meanwhile, CPU of the controller (s)": cpu / 1000,
      "Writes per new object": (converged - before - COUNT) / COUNT,
      ...(await atRest()),
    };
    if (!restart) return values;

    const elections = () => pod.logText().match(/"leading"|acquired lease/gi)?.length ?? 0;
    const [terms, rested] = [elections(), await fleet.writeCount(sb)];
    await pod.signal("SIGTERM");
    await waitFor(() => elections() > terms);
    return { ...values, "Writes after a restart": (await fleet.finalWriteCount(sb)) - rested };
  };

  await bench.alternate(rounds, {
    Shardgate: async (round) => {
      const pods = await fleet.onePodEach(shards[round]!);
      const values = await converge(ours[round]!, pods.controller, () => rest(pods), true);
      for (const pod of Object.values(pods)) await pod.stop();
      return values;
    },
    compact: async (round) => {
      const pod = compactPods[round]!;
      const values = await converge(small[round]!, pod, () => rest({ controller: pod }), false);
      await pod.stop();
      return values;
    },
    ...(hasPeers() && {
      "add-on": async (round: number) => {
        const pod = operators[round]!;
        // The restart takes another minute, so only one round measures it.
        const values = await converge(
          theirs[round]!,
          pod,
          async () => fleet.memoryOf("controller", pod),
          round === 0,
        );
        await pod.stop();
        return values;
      },
    }),
    "bare writes": (round) => timeToReady(bare[round]!, () => writeByHand(sb, bare[round]!)),
  });
}

async function rest(pods: Record<string, Pod>): Promise<Values> {
  // V8 gives memory back some seconds after the work ends.
  await sleep(15_000);
  return {
    "Idle, all its processes (% of a core)": await fleet.cpuPercent(Object.values(pods), 15),
    ...Object.assign({}, ...Object.entries(pods).map(([name, pod]) => fleet.memoryOf(name, pod))),
  };
}

/** Measures the least time possible: a client makes each object and the three writes that it needs, with no controller to read or watch. */
function writeByHand(sb: Sandbox, namespace: string): Promise<void> {
  return fleet.forEachApp(COUNT, async (name) => {
    const created = await fleet.createRouteObject(sb, namespace, name);
    const claimed = await sb.kube.patch(HTTP_SCALED_OBJECTS, created, {
      metadata: { labels: ownedBy("bare") },
    });
    const rules = [
      { matches: [{ path: { value: "/" } }], backendRefs: [{ namespace, name: "proxy", port: 8080 }] },
    ];
    await sb.kube.create(HTTP_ROUTES, {
      metadata: { namespace, name, labels: ownedBy("bare"), ownerReferences: [controlledBy(claimed)] },
      spec: { parentRefs: [{ name: "none" }], hostnames: created.spec.hosts, rules },
    });
    const conditions = updateConditions(
      [],
      { Ready: { status: "True", reason: "Served", message: "by hand" } },
      1,
      new Date(),
    );
    await sb.kube.patch(HTTP_SCALED_OBJECTS, claimed, { status: { conditions } }, { subresource: "status" });
  });
}
