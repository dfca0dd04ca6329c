import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import { afterEach, beforeAll, expect, test } from "@jest/globals";
import { pino } from "pino";
import { credentialsOf } from "../../../tools/sandbox/api.ts";
import { controlledBy, type OwnerReference } from "../../../shared/api/meta.ts";
import { CONFIG_MAPS, DEPLOYMENTS, HTTP_ROUTES, LEASES, NAMESPACES } from "../../../shared/api/resources.ts";
import { KubeClient } from "../../../shared/kube/client.ts";
import {
  LeaderElection,
  type Lease,
  type LeaderElectionOptions,
} from "../../../shared/kube/leader-election.ts";
import { sourcesIn } from "../../../shared/kube/backends.ts";
import { MAX_SCOPED_NAMESPACES, NamespaceScope } from "../../../shared/kube/namespace-scope.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import { unique, useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();
const log = pino({ enabled: false });
const cleanUps: (() => unknown)[] = [];
let namespace: string;

beforeAll(async () => void (namespace = await sb.namespace("kube", {})));
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

/** A process's link to the real API server, which the test can reset or cut. Without `user` it is an administrator's. */
async function link(user?: string) {
  const { server, ca, authorization } = credentialsOf(sb.kubeconfig);
  const sockets = new Set<Socket>();
  const state = { cut: false };
  const relay = createServer((near) => {
    const far = connect(Number(new URL(server).port), "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(from.on("data", (bytes) => state.cut || to.write(bytes)));
      from.on("error", () => {}).on("close", () => to.destroy());
    }
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  const url = new URL(`https://127.0.0.1:${(relay.address() as AddressInfo).port}`);
  const headers = { authorization, ...(user && { "impersonate-user": user }) };
  const kube = new KubeClient(
    { server: url, namespace, requestOptions: async () => ({ ca, headers }) },
    "test",
  );
  const stopping = new AbortController();
  const reset = () => sockets.forEach((socket) => socket.destroy());
  cleanUps.push(() => (stopping.abort(), kube.close(), reset(), relay.close()));
  return { context: { kube, log, signal: stopping.signal }, state, reset, stop: () => stopping.abort() };
}

const configMap = (labels = {}) =>
  sb.kube.create(CONFIG_MAPS, { metadata: { namespace, name: unique("map"), labels } });

test("a watch cache reads every page, and misses nothing across a reset or a version that is too old", async () => {
  for (let i = 0; i < 26; i++)
    await Promise.all(Array.from({ length: 20 }, () => configMap({ mine: "yes" })));
  await configMap();
  const { context, state, reset } = await link();
  const cache = new Informer(context, [{ resource: CONFIG_MAPS, namespace, labelSelector: "mine" }]);
  await cache.waitForCacheSync();
  expect(cache.size).toBe(520);

  for (const tooOld of [false, true]) {
    const [deleted, relabelled] = cache.values().take(2).toArray();
    const size = cache.size;
    state.cut = true;
    await sb.kube.delete(CONFIG_MAPS, deleted!);
    await sb.patch(CONFIG_MAPS, namespace, relabelled!.metadata.name, { metadata: { labels: null } });
    const added = await configMap({ mine: "yes" });
    // The server's cache began later than this, so it answers 410.
    if (tooOld) Object.assign(cache.watches[0]!, { position: "1" });
    state.cut = false;
    reset();
    await waitFor(() =>
      expect([cache.size, cache.find(CONFIG_MAPS, namespace, added.metadata.name) !== undefined]).toEqual([
        size - 1,
        true,
      ]),
    );
  }
});

/** A scope over ConfigMaps, in namespaces of which only the test's own exists. */
async function scopedCache() {
  const { context } = await link();
  const scope = new NamespaceScope(undefined);
  const label = unique("scoped");
  const cache = scope.confine(new Informer(context, []), (namespaces) =>
    sourcesIn(namespaces, CONFIG_MAPS, label),
  );
  await configMap({ [label]: "yes" });
  await scope.start();
  const watched = () => cache.watches.map((watch) => watch.namespace);
  return { scope, cache, watched };
}

test("a scope lists a namespace when it is first used, and lets go of it after a whole period without use", async () => {
  const { scope, cache, watched } = await scopedCache();
  const sizesWhenReady: number[] = [];
  scope.onReady(() => sizesWhenReady.push(cache.size));
  expect([watched(), scope.use(namespace), cache.isSynced(namespace)]).toEqual([[], false, false]);
  await waitFor(() => scope.use(namespace));
  expect(sizesWhenReady).toEqual([1]);

  for (const inUse of [[], [namespace], []]) scope.sweep(inUse);
  expect([watched(), cache.size]).toEqual([[namespace], 1]);
  scope.sweep([]);
  expect([watched(), cache.size]).toEqual([[], 0]);
});

test("a scope changes to a watch of the cluster and back, and no object leaves the cache on the way", async () => {
  const { scope, cache, watched } = await scopedCache();
  await waitFor(() => scope.use(namespace));
  const changes: unknown[] = [];
  cache.onChange((now) => changes.push(now));

  for (let i = 1; i < MAX_SCOPED_NAMESPACES; i++) scope.use(`absent-${i}`);
  expect(scope.clusterWide).toBe(false);
  expect([scope.use("one-more"), cache.isSynced("one-more"), cache.isSynced(namespace)]).toEqual([
    false,
    false,
    true,
  ]);
  await waitFor(() => expect(watched()).toEqual([undefined]));
  await waitFor(() => scope.use("one-more"));
  expect(scope.use("any-other")).toBe(true);

  for (let i = 0; i < 2; i++) scope.sweep([namespace]);
  expect(cache.isSynced(namespace)).toBe(true);
  await waitFor(() => expect(watched()).toEqual([namespace]));
  expect([cache.size, changes]).toEqual([1, []]);
});

test("a retiring watch of other labels does not make a new one count as listed", async () => {
  const { context } = await link();
  const cache = new Informer(context, sourcesIn(undefined, CONFIG_MAPS, unique("few")));
  await cache.waitForCacheSync();
  cache.setSources(sourcesIn(undefined, CONFIG_MAPS));
  expect(cache.isSynced(namespace)).toBe(false);
  await waitFor(() => cache.isSynced(namespace));
});

test("a write or a deletion of an old version is refused", async () => {
  const old = await configMap();
  await sb.patch(CONFIG_MAPS, namespace, old.metadata.name, { data: { newer: "yes" } });
  await expect(sb.kube.patch(CONFIG_MAPS, old, { data: null })).rejects.toMatchObject({ status: 409 });
  await expect(sb.kube.delete(CONFIG_MAPS, old)).rejects.toMatchObject({ status: 409 });
});

test("a 404 tells a kind that is not served from an object or a namespace that is missing", async () => {
  const metadata = { namespace, name: "absent" };
  const errors = await Promise.all(
    [
      sb.kube.create({ apiVersion: "example.com/v1", kind: "Widget", plural: "widgets" }, { metadata }),
      sb.kube.create({ apiVersion: "apps/v1", kind: "Widget", plural: "widgets" }, { metadata }),
      sb.kube.patch(CONFIG_MAPS, { metadata }, { data: {} }),
      sb.kube.patch(HTTP_ROUTES, { metadata }, { spec: {} }),
      sb.kube.create(CONFIG_MAPS, { metadata: { ...metadata, namespace: unique("absent") } }),
    ].map((request) => request.catch((error) => error)),
  );
  expect(errors.map(({ status }) => status)).toEqual([404, 404, 404, 404, 404]);
  expect(errors.map(({ kindNotServed }) => kindNotServed)).toEqual([true, true, false, false, false]);
});

test("a 403 names the missing permission only if RBAC denied the request", async () => {
  const nobody = (await link("nobody")).context.kube;
  const denied = await nobody.get(DEPLOYMENTS, namespace, "shop", { subresource: "scale" }).catch((e) => e);
  expect(denied.rbacDenial).toEqual({ verb: "get", resource: "deployments/scale" });

  // Admission control protects this namespace from everyone.
  const refused = await sb.kube.delete(NAMESPACES, { metadata: { name: "default" } }).catch((e) => e);
  expect([refused.status, refused.rbacDenial]).toEqual([403, undefined]);
});

async function allow(user: string, where: string, resource: string, verbs: string): Promise<void> {
  const [name, scope] = [unique("role"), `--namespace=${where}`];
  await sb.kubectl("create", "role", name, scope, `--resource=${resource}`, `--verb=${verbs}`);
  await sb.kubectl("create", "rolebinding", name, scope, `--role=${name}`, `--user=${user}`);
}

async function candidate(
  name: string,
  leaseDurationMs: number,
  { user, ...options }: Partial<LeaderElectionOptions> & { user?: string } = {},
) {
  const { context, ...rest } = await link(user);
  const election = new LeaderElection(context, {
    namespace,
    name,
    pod: unique("pod"),
    leaseDurationMs,
    ...options,
  });
  const running = election.run();
  cleanUps.push(() => (rest.stop(), running));
  return { election, kube: context.kube, ...rest };
}

test("a leader that cannot renew stops before another starts", async () => {
  const first = await candidate("cut-off", 3000);
  let term: AbortSignal | undefined;
  first.election.onElected((signal) => (term = signal));
  await waitFor(() => first.election.isLeader);
  const second = await candidate("cut-off", 3000);
  const firstWhenSecondBegan = new Promise((resolve) =>
    second.election.onElected(() => resolve([first.election.isLeader, term?.aborted])),
  );
  first.state.cut = true;
  expect(await firstWhenSecondBegan).toEqual([false, true]);
});

test("a leader that stops releases its Lease, so that nobody waits for it to lapse", async () => {
  const anHour = 3_600_000;
  const first = await candidate("released", anHour);
  await waitFor(() => first.election.isLeader);
  const second = await candidate("released", anHour);
  first.stop();
  await waitFor(() => second.election.isLeader);
  expect(first.election.isLeader).toBe(false);
});

test("a term ends for good at its deadline, even if a late renewal succeeds", async () => {
  const { election, kube } = await candidate("late", 3000);
  const terms: AbortSignal[] = [];
  election.onElected((term) => terms.push(term));
  await waitFor(() => election.isLeader);

  // The process takes in the answer to one renewal only just after the deadline, as after a pause of its own.
  const patch = kube.patch.bind(kube);
  const lapsed = Promise.withResolvers<AbortSignal>();
  kube.patch = async (resource, object, changes, options) => {
    const answer = await patch(resource, object, changes, options);
    kube.patch = patch;
    while (election.isLeader) await setImmediate();
    lapsed.resolve(terms.at(-1)!);
    return answer;
  };
  const lapsedTerm = await lapsed.promise;
  await waitFor(() => election.isLeader);
  expect([lapsedTerm.aborted, terms.at(-1)!.aborted]).toEqual([true, false]);
});

test("a candidate that may not delete its Lease takes it, whoever its owner was or has become", async () => {
  const [user, name] = [unique("user"), "owned"];
  await allow(user, namespace, "leases", "list,watch,create,patch");
  let owner: OwnerReference | undefined;
  const first = await candidate(name, 3_600_000, { user, owner: () => owner });
  await waitFor(() => first.election.isLeader);
  first.stop();

  owner = controlledBy(await configMap());
  const second = await candidate(name, 2000, { user, owner: () => owner });
  await waitFor(() => second.election.isLeader);

  await sb.kubectl("delete", "lease", name, `--namespace=${namespace}`);
  await waitFor(async () =>
    expect((await sb.kube.get<Lease>(LEASES, namespace, name))?.metadata.ownerReferences).toEqual([owner]),
  );
});
