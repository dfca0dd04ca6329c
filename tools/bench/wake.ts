/** From the first request for a sleeping app until a watch shows `spec.replicas` = 1. */
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { ENDPOINT_SLICES, SCALED_OBJECTS } from "../../shared/api/resources.ts";
import { readFrontSlice } from "../../shared/kube/front-slices.ts";
import { Informer } from "../../shared/kube/informer.ts";
import { hasPeers, startAddOn, startKeda } from "../../test/support/peers.ts";
import type { Pod } from "../../test/support/pod.ts";
import { DEPLOYMENTS } from "../../test/support/resources.ts";
import type { Bench, Values } from "./support/bench.ts";
import { allReady, createSleepers } from "./support/sleepers.ts";

const ROUNDS = 40;
const GIVE_UP_MS = 30_000;

export default async function (bench: Bench): Promise<void> {
  const sandbox = await bench.sandbox();
  const count = bench.options.rounds ?? ROUNDS;
  const [fronted, ours, theirs, bare] = await Promise.all([
    sandbox.namespace("fronted", {}),
    sandbox.namespace("ours", {}),
    sandbox.namespace("theirs", {}),
    sandbox.namespace("bare", {}),
  ]);
  const stop = new AbortController();
  const context = sandbox.informerContext(stop.signal);
  const deployments = new Informer<any>(context, [{ resource: DEPLOYMENTS }]);

  /** Each app is woken once. */
  async function time(namespace: string, round: number, cause: () => unknown): Promise<Values> {
    // The add-on polls, so the requests must not be in step with its polling interval.
    await sleep(100 + Math.random() * 500);
    const { promise, resolve, reject } = Promise.withResolvers<number>();
    const timer = setTimeout(() => reject(new Error(`${namespace}/app-${round} did not wake`)), GIVE_UP_MS);
    const unsubscribe = deployments.onChange((now, _before, key) => {
      if (key === `Deployment/${namespace}/app-${round}` && now?.spec.replicas === 1)
        resolve(performance.now());
    });
    const began = performance.now();
    const [woken] = await Promise.all([promise, cause()]);
    clearTimeout(timer);
    unsubscribe();
    return { "First request to spec.replicas = 1 (ms)": woken - began };
  }

  /** The connection is open beforehand, as a gateway's would be. */
  const through = (interceptor: Pod, namespace: string) => async (round: number) => {
    const socket = connect({
      host: "127.0.0.1",
      port: Number(new URL(await interceptor.url(8080)).port),
      noDelay: true,
    });
    const get = (host: string) => socket.write(`GET / HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
    get("no-such-app");
    await once(socket, "data");
    return time(namespace, round, () => get(`app-${round}.${namespace}`)).finally(() => socket.destroy());
  };

  // Two scalers, as the chart has by default, so both race to wake each app.
  const shard = await sandbox.installShard("wake", {
    selector: { namespaces: [ours, fronted] },
    frontServices: { enabled: true },
    gateway: { parentRefs: [] },
    scaler: { replicas: 2 },
  });
  await createSleepers(sandbox, ours, count);
  await createSleepers(sandbox, bare, count, { routed: false });
  await createSleepers(sandbox, fronted, count, { fronted: true });
  await Promise.all([ours, fronted].map((namespace) => allReady(sandbox, namespace, count)));
  const subjects: Parameters<Bench["alternate"]>[1] = {
    Shardgate: through((await shard.pods("interceptor"))[0]!, ours),
    "front Service": async (round) => {
      const scope = { namespace: fronted, labelSelector: `kubernetes.io/service-name=app-${round}` };
      const slice = (await sandbox.kube.list<any>(ENDPOINT_SLICES, scope)).map(readFrontSlice).find(Boolean);
      const { port } = new URL(await (await shard.pods("interceptor"))[0]!.url(slice!.port));
      const socket = connect({ host: "127.0.0.1", port: Number(port), noDelay: true });
      const get = (): boolean => socket.write("GET / HTTP/1.1\r\nHost: any\r\n\r\n");
      return time(fronted, round, get).finally(() => socket.destroy());
    },
    "bare API write": (round) => {
      const workload = { metadata: { namespace: bare, name: `app-${round}` } };
      return time(bare, round, () =>
        sandbox.kube.patch(DEPLOYMENTS, workload, { spec: { replicas: 1 } }, { subresource: "scale" }),
      );
    },
  };
  if (hasPeers()) {
    await startKeda(sandbox, { watchNamespace: theirs });
    const addOn = await startAddOn(sandbox, { watchNamespace: theirs });
    await createSleepers(sandbox, theirs, count);
    await allReady(sandbox, theirs, count, SCALED_OBJECTS);
    // KEDA's rate limit holds its set-up work back, and that must not count against the first wake-ups.
    await sleep(10_000);
    subjects["add-on"] = through((await addOn.pods("interceptor"))[0]!, theirs);
  }

  await deployments.waitForCacheSync();
  await bench.alternate(count, subjects);
  stop.abort();
}
