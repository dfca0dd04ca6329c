/** Wakes a chain of four real workloads, and times the gaps in which no pod is starting. */
import { Agent } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { DEPLOYMENTS, ENDPOINT_SLICES, ENVIRONMENTS } from "../../../../shared/api/resources.ts";
import { readyAddresses, SERVICE_NAME_LABEL } from "../../../../shared/kube/backends.ts";
import { Informer } from "../../../../shared/kube/informer.ts";
import { Preview, workload } from "../../../../test/support/environment.ts";
import type { Sandbox } from "../../../../test/support/sandbox.ts";
import { waitFor } from "../../../../test/support/wait.ts";
import type { Bench } from "../bench.ts";

const ROUNDS = 10;
const CHAIN = ["db", "cache", "api", "web"];

export async function measureSteps(bench: Bench, sandbox: Sandbox, via: string): Promise<void> {
  const namespace = await sandbox.namespace();
  await sandbox.apply(...CHAIN.slice(0, -1).flatMap((name) => workload(namespace, name, { replicas: 0 })));
  const web = await sandbox.app({ namespace, name: "web" });
  const workloads = CHAIN.map((name, i) => ({
    name,
    service: name,
    after: CHAIN.slice(Math.max(0, i - 1), i),
  }));
  const preview = new Preview(sandbox, web);
  await sandbox.kube.create(ENVIRONMENTS, {
    metadata: { namespace, name: preview.name },
    spec: { routes: ["web"], idleAfter: "3s", workloads },
  });

  const stop = new AbortController();
  const context = sandbox.informerContext(stop.signal);
  const [deployments, slices] = [DEPLOYMENTS, ENDPOINT_SLICES].map(
    (resource) => new Informer<any>(context, [{ resource, namespace }]),
  );
  const [scaledAt, readyAt] = [new Map<string, number>(), new Map<string, number>()];
  const note = (times: Map<string, number>, name: string): unknown =>
    times.has(name) || times.set(name, performance.now());
  deployments!.onChange((now) => now?.spec.replicas > 0 && note(scaledAt, now.metadata.name));
  slices!.onChange(
    (now) => now && readyAddresses(now).length > 0 && note(readyAt, now.metadata.labels[SERVICE_NAME_LABEL]),
  );

  const agent = new Agent({ keepAlive: true });
  for (let round = 0; round < (bench.options.rounds ?? ROUNDS); round++) {
    await preview.reaches("Asleep");
    await waitFor(() => slices!.values().every(({ endpoints }) => !endpoints?.length));
    await sleep(500 + Math.random() * 500);
    // This opens the connection, as a gateway's would be.
    await sandbox.request("no-such-app", { via, agent });
    for (const times of [scaledAt, readyAt]) times.clear();
    const sentAt = performance.now();
    const { status } = await web.request({ via, agent });
    const answeredAt = performance.now();
    if (status !== 200) throw new Error(`the wake-up ended with ${status}`);

    const causes = [sentAt, ...CHAIN.map((name) => readyAt.get(name)!)];
    const gaps = [...CHAIN.map((name) => scaledAt.get(name)!), answeredAt].map((at, i) => at - causes[i]!);
    bench.record("Shardgate", {
      "Request to the first workload's replicas (ms)": gaps[0]!,
      "Last ready endpoint to the answer (ms)": gaps.at(-1)!,
      "All that is added, for each of four steps (ms)": gaps.reduce((sum, gap) => sum + gap) / CHAIN.length,
    });
    for (const gap of gaps.slice(1, -1))
      bench.record("Shardgate", { "Ready endpoint to the next workload's replicas (ms)": gap });
    await preview.reaches("Awake");
  }
  agent.destroy();
  await preview.reaches("Asleep");
  stop.abort();
}
