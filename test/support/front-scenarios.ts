/** What must hold for front Services on any node. The sandbox and the real node both run these. */
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { PRE_STOP } from "../../services/cli/cluster/pre-stop.ts";
import { componentName, servingShards } from "../../shared/api/names.ts";
import { DEPLOYMENTS, SERVICES } from "../../shared/api/resources.ts";
import { Informer } from "../../shared/kube/informer.ts";
import {
  echoByGrpc,
  echoByWebSocket,
  type Fronted,
  frontedApp,
  openWebSocket,
  type Way,
  WAYS,
} from "./fronted.ts";
import { unique } from "./names.ts";
import type { Sandbox } from "./sandbox.ts";
import type { ShardRelease } from "./shard.ts";
import { waitFor } from "./wait.ts";

const MINUTE = 60_000;

export interface FrontStage {
  readonly sb: Sandbox;
  /** The shard that gets an object of a new namespace. */
  readonly first: () => ShardRelease;
  /** The shard that gets it once it has the annotation `example.com/track: canary`. */
  readonly second: () => ShardRelease;
}

/** A pod that calls `url` for each request that it gets. Gives a URL that leads to it. */
async function startCaller(sb: Sandbox, namespace: string, url: string): Promise<string> {
  const name = unique("caller");
  const container = {
    name,
    image: "shardgate/echo",
    imagePullPolicy: "IfNotPresent",
    env: [{ name: "NEXT_URL", value: url }],
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
  };
  await sb.apply({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace, labels: { app: name } },
    spec: { containers: [container] },
  });
  const pod = await waitFor(
    async () => (await sb.pods(namespace, `app=${name}`)).find(({ ready }) => ready) ?? false,
  );
  return pod.url(8080);
}

export function testWaking({ sb }: FrontStage): void {
  const entries = {
    "an Ingress": async (fronted: Fronted) => (await fronted.ingress(), sb.endpoints.gateway),
    "an HTTPRoute with a filter": async (fronted: Fronted) => (await fronted.route(), sb.endpoints.gateway),
    "the cluster IP": (fronted: Fronted) => fronted.clusterUrl(),
  };

  for (const way of WAYS) {
    test.each(Object.entries(entries))(
      `${way} Service: %s wakes an app for HTTP/1.1, a WebSocket and gRPC`,
      async (entry, connect) => {
        const namespace = await sb.namespace("front");
        const start = async (env = {}) => {
          const fronted = await frontedApp(sb, { way, namespace, env, spec: { scaledownPeriod: 300 } });
          const via = await connect(fronted);
          expect(await fronted.app.replicas()).toBe(0);
          return { ...fronted, via };
        };
        const [plain, socket, rpc] = await Promise.all([start(), start(), start({ PROTOCOL: "h2c" })]);

        const { status, headers, json } = await sb.request(plain.host, { via: plain.via });
        expect([status, headers["x-keda-http-cold-start"]]).toEqual([200, "true"]);
        expect(json).toMatchObject({ app: plain.app.name, headers: { host: plain.host } });
        expect(json.headers["x-team"]).toBe(entry.includes("filter") ? "shop" : undefined);

        const webSocket = await openWebSocket(socket.via, socket.host);
        expect(await echoByWebSocket(webSocket, "hello")).toBe("hello");
        webSocket.close();
        expect(await echoByGrpc(rpc.via, rpc.host, "hello")).toBe("hello");
      },
    );

    test(`${way} Service: a pod wakes an app by calling http://api, and by http://api.NAMESPACE:80 from elsewhere`, async () => {
      const [near, far, elsewhere] = await Promise.all(
        ["near", "far", "elsewhere"].map((name) => sb.namespace(name)),
      );
      for (const [namespace, from, url] of [
        [near!, near!, "http://api"],
        [far!, elsewhere!, `http://api.${far}:80`],
      ] as const) {
        const fronted = await frontedApp(sb, { way, namespace, front: "api" });
        await fronted.clusterUrl();
        const via = await startCaller(sb, from, url);
        expect(await fronted.app.replicas()).toBe(0);
        const { json } = await sb.request("caller", { via });
        expect(json.next).toMatchObject({ app: fronted.app.name, headers: { host: new URL(url).host } });
      }
    });
  }

  test("a chain of three sleeping apps answers one cold request", async () => {
    const namespace = await sb.namespace("chain");
    const [web, ...rest] = await Promise.all([
      frontedApp(sb, { way: "own", namespace, front: "web", env: { NEXT_URL: "http://api" } }),
      frontedApp(sb, { way: "selectorless", namespace, front: "api", env: { NEXT_URL: "http://store" } }),
      frontedApp(sb, { way: "own", namespace, front: "store" }),
    ]);
    await Promise.all([web.ingress(), ...rest.map((fronted) => fronted.clusterUrl())]);
    expect(await Promise.all([web, ...rest].map(({ app }) => app.replicas()))).toEqual([0, 0, 0]);
    expect((await sb.request(web.host)).json).toMatchObject({
      app: "web",
      next: { app: "api-pods", next: { app: "store" } },
    });
  });
}

async function rollInterceptors(sb: Sandbox, shard: ShardRelease): Promise<void> {
  const before = (await shard.pods("interceptor")).map(({ name }) => name);
  const inShard = `--namespace=${shard.namespace}`;
  await sb.kubectl("rollout", "restart", inShard, `deployment/${componentName(shard.name, "interceptor")}`);
  await waitFor(
    async () => {
      const left = await sb.kubectl("get", "pods", inShard, "--output=name");
      expect(before.filter((name) => left.includes(name))).toEqual([]);
    },
    { timeoutMs: 2 * MINUTE },
  );
  await shard.rolledOut();
}

export function testChanges({ sb, first, second }: FrontStage): void {
  test(
    "two namespaces with a Service api never get each other's requests, whatever the Host",
    async () => {
      const namespaces = [await sb.namespace("left"), await sb.namespace("right")];
      const make = (namespace: string, way: Way, front: string) =>
        frontedApp(sb, {
          way,
          namespace,
          front,
          env: { APP_NAME: namespace },
          spec: { hosts: [`${front}.${namespace}.test`], scaledownPeriod: 300 },
        });
      const apps = await Promise.all(namespaces.map((namespace) => make(namespace, "selectorless", "api")));
      const hosts = [
        "api",
        "10.0.0.1",
        ...namespaces.flatMap((namespace) => [`api.${namespace}`, `api.${namespace}.test`]),
      ];
      const loads = await Promise.all(
        apps.map(async (fronted) => {
          const via = await fronted.clusterUrl();
          return hosts.map((host) => sb.load(host, { via, concurrency: 1, intervalMs: 100 }));
        }),
      );

      // A gateway that lags goes on sending to the ports of apps that have gone.
      const ports = new Map<number, string>();
      const churn = async (round: number) => {
        const made = await Promise.all(
          namespaces.map((namespace, i) => make(namespace, WAYS[(round + i) % 2]!, `short-${round}`)),
        );
        for (const { slices, namespace, app } of made) {
          const [{ port }] = (await slices()) as [any];
          expect(ports.has(port)).toBe(false);
          ports.set(port, namespace);
          await app.delete();
        }
      };
      await churn(0);
      await Promise.all([rollInterceptors(sb, first()), churn(1)]);
      await first().restart("controller");
      await churn(2);
      const [interceptor] = await first().pods("interceptor");
      for (const [port, namespace] of ports) {
        const other = namespaces.find((name) => name !== namespace);
        const answer = await sb
          .request(`api.${other}.test`, { via: await interceptor!.url(port), timeoutMs: 500 })
          .catch(() => undefined);
        expect(answer?.json?.app ?? namespace).toBe(namespace);
      }

      for (const [i, namespace] of namespaces.entries()) {
        for (const load of loads[i]!) {
          const { total, failures, byApp } = await load.stop();
          expect({ failures, byApp }).toEqual({ failures: [], byApp: { [namespace]: total } });
        }
      }
    },
    5 * MINUTE,
  );

  test(
    "no request fails through a rollout of the interceptors and a move to another shard, awake or asleep",
    async () => {
      const namespace = await sb.namespace("move");
      const start = async (way: Way, options = {}) => {
        const fronted = await frontedApp(sb, { way, namespace, ...options });
        await fronted.ingress();
        return { ...fronted, via: await fronted.clusterUrl() };
      };
      const busy = await Promise.all(WAYS.map((way) => start(way)));
      // The interceptors stay behind this app's own Service and answer its requests, because those never wake it.
      const staticRoutes = [{ rules: [{ paths: [{ value: "/ping" }] }], response: { body: "pong" } }];
      const sleeper = await start("own", {
        front: "sleeper",
        kind: "InterceptorRoute",
        annotations: { "shardgate.dev/scale-target": "sleeper" },
        spec: {
          hosts: null,
          scaleTargetRef: null,
          scaledownPeriod: null,
          rules: [],
          target: { port: 80 },
          staticRoutes,
        },
      });
      const all = [...busy, sleeper];
      const loads = all.flatMap(({ host, via }) =>
        [sb.endpoints.gateway, via].map((url) =>
          sb.load(host, { via: url, method: "POST", body: "x", path: "/ping?delay=20", concurrency: 1 }),
        ),
      );
      const more = () => Promise.all(loads.map((load) => load.more(20)));

      await more();
      await rollInterceptors(sb, first());
      await more();
      for (const { app } of all)
        await app.patch({ metadata: { annotations: { "example.com/track": "canary" } } });
      for (const { app, slices } of all) {
        await waitFor(async () => expect(servingShards(await app.object())).toEqual([second().name]), {
          timeoutMs: 2 * MINUTE,
        });
        expect((await slices()).map(({ shard }) => shard)).toEqual([second().name]);
      }
      await more();
      expect(
        (await Promise.all(loads.map((load) => load.stop()))).flatMap(({ failures }) => failures),
      ).toEqual([]);
      expect(await sleeper.app.replicas()).toBe(0);
      expect((await sb.request(sleeper.host)).json.app).toBe("sleeper");
    },
    5 * MINUTE,
  );

  test.each(WAYS)(
    "%s Service: removing the annotation or the object leaves the app awake and the Service as it was",
    async (way) => {
      const namespace = await sb.namespace("leave");
      const [unannotated, deleted] = await Promise.all([
        frontedApp(sb, { way, namespace }),
        frontedApp(sb, { way, namespace }),
      ]);
      const services = () => sb.kube.list<any>(SERVICES, { namespace });
      const before = await services();
      await unannotated.app.patch({
        metadata: { annotations: { "shardgate.dev/front-service": null, "shardgate.dev/activity": null } },
      });
      await deleted.app.delete();
      for (const { app, slices } of [unannotated, deleted]) {
        await waitFor(async () => expect(await slices()).toEqual([]));
        // The interceptors leave an app's own Service only when a pod can take their place.
        if (way === "own" && app === unannotated.app)
          expect((await app.pods()).map(({ ready }) => ready)).toEqual([true]);
        await waitFor(async () => expect(await app.replicas()).toBe(1));
      }
      await waitFor(async () =>
        expect((await unannotated.app.condition("Scaling"))?.reason).toBe("FrontServiceRemoved"),
      );

      // An app with the same idle period wakes and sleeps meanwhile.
      const clock = await frontedApp(sb, { way, namespace: await sb.namespace("clock") });
      await sb.request(clock.host, { via: await clock.clusterUrl() });
      await clock.asleep();
      expect([await unannotated.app.replicas(), await deleted.app.replicas()]).toEqual([1, 1]);
      expect(await services()).toEqual(before);
    },
  );
}

/** Puts apps to sleep and wakes them, with requests just before, at and after each edge. */
export function testCycles({ sb }: Pick<FrontStage, "sb">, cycles: number, appCount: number): void {
  test.each(WAYS)(
    `%s Service: no request fails in ${cycles} cycles of sleep and wake`,
    async (way) => {
      const namespace = await sb.namespace("cycles");
      const stop = new AbortController();
      const deployments = new Informer<any>(sb.informerContext(stop.signal), [
        { resource: DEPLOYMENTS, namespace },
      ]);
      const failures: string[] = [];
      let [sleeps, requests] = [0, 0];

      const cycle = async (index: number) => {
        // A node that stops many pods at once needs the whole preStop sleep that the docs ask for.
        const fronted = await frontedApp(sb, { way, namespace, container: { lifecycle: PRE_STOP } });
        await fronted.ingress();
        const urls = [sb.endpoints.gateway, await fronted.clusterUrl()];
        const send = (when: string) =>
          Promise.all(
            urls.map(async (via) => {
              const answer = await sb
                .request(fronted.host, { via, method: "POST", body: "x" })
                .catch((error) => error);
              requests++;
              if (answer.status !== 200)
                failures.push(
                  `${new Date().toISOString()} ${fronted.front} ${when} by ${via}: ${answer.status} ${answer.text ?? answer.message}`,
                );
            }),
          );
        let zeroed = Promise.withResolvers<void>();
        deployments.onChange((now, before) => {
          if (now?.metadata.name !== fronted.app.name || now.spec.replicas > 0 || !before?.spec.replicas)
            return;
          sleeps++;
          zeroed.resolve();
        });

        let awakeMs = 0;
        for (let round = index; sleeps < cycles; round++) {
          zeroed = Promise.withResolvers();
          // Requests go on from the wake-up until the interceptors have had time to leave the Service.
          await Promise.all(
            [0, 10, 30, 100, 300].map((ms) => sleep(ms).then(() => send(`${ms} ms into the wake-up`))),
          );
          for (let i = 0; i < 12; i++) await sleep(100).then(() => send("after the wake-up"));
          const quietSince = performance.now();
          // Every third round aims at the moment of the scaler's decision, going by how long the last sleep took to come.
          const aimed = round % 3 === 0 && awakeMs > 0;
          if (aimed)
            await Promise.race([zeroed.promise, sleep(awakeMs - ((round * 137) % 1500))]).then(() =>
              send("before the sleep"),
            );
          await zeroed.promise;
          if (!aimed) awakeMs = performance.now() - quietSince;
          await sleep([0, 0, 5, 50, 500, 2200][round % 6]);
        }
      };
      await Promise.all(Array.from({ length: appCount }, (_, index) => cycle(index))).finally(() =>
        stop.abort(),
      );
      process.stdout.write(
        `${way} Service: ${sleeps} cycles, ${requests} requests, ${failures.length} failed\n`,
      );
      expect(failures).toEqual([]);
    },
    15 * MINUTE,
  );
}
