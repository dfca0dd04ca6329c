/** The interceptor as its chart installs it. test/component/interceptor has the request path's details. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { connect } from "node:tls";
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { ADMIN_PORT, componentName, TLS_PORT } from "../../../shared/api/names.ts";
import { CONFIG_MAPS } from "../../../shared/api/resources.ts";
import { ALL_ANSWERS, callWords } from "../../support/grpc-words.ts";
import { type App, type Pod, type ShardRelease, unique, useSandbox, waitFor } from "../../support/index.ts";
import { DEPLOYMENTS } from "../../support/resources.ts";
import { issue, scratchDirectory } from "../../component/interceptor/support/certificates.ts";
import { cleanUp } from "../../component/interceptor/support/lifetime.ts";

const sb = useSandbox();
const NEVER_READY = { START_DELAY_MS: "600000" };

afterAll(cleanUp);

/** GETs and POSTs on connections that are kept alive, as a gateway's clients have them. */
function mixedLoad(app: App, { posts = true } = {}) {
  const options = {
    agent: new Agent({ keepAlive: true }),
    concurrency: 3,
    intervalMs: 10,
    path: "/?delay=20",
  };
  const loads = [app.load(options)];
  if (posts) loads.push(app.load({ ...options, method: "POST", body: "x".repeat(2000) }));
  return {
    more: () => Promise.all(loads.map((load) => load.more(30))),
    failures: async () => {
      const results = await Promise.all(loads.map((load) => load.stop()));
      options.agent.destroy();
      return results.flatMap(({ failures }) => failures);
    },
  };
}

async function serveWordsInstead({ namespace, name }: App) {
  const container = {
    name: "app",
    image: "shardgate/host",
    command: ["node", join(ROOT, "test/support/grpc-words.ts")],
    readinessProbe: { tcpSocket: { port: 8080 } },
  };
  await sb.patch(DEPLOYMENTS, namespace, name, { spec: { template: { spec: { containers: [container] } } } });
}

describe("with the chart's defaults", () => {
  let namespace: string;
  beforeAll(async () => void (namespace = await sb.namespace("proxy")));

  test.concurrent(
    "an HTTPScaledObject's paths, headers, portName, timeouts and failover take effect",
    async () => {
      const spare = await sb.app({ namespace, replicas: 1 });
      const patterns = {
        hosts: [`*.${namespace}.test`],
        pathPrefixes: ["/api"],
        headers: [{ name: "X-Track", value: "a" }],
      };
      const [matched, failing, waiting] = await Promise.all([
        sb.app({
          namespace,
          workload: false,
          wait: false,
          spec: { ...patterns, scaleTargetRef: { service: spare.name, port: null, portName: "http" } },
        }),
        sb.app({
          namespace,
          env: NEVER_READY,
          spec: { coldStartTimeoutFailoverRef: { service: spare.name, portName: "http", timeoutSeconds: 1 } },
        }),
        sb.app({ namespace, env: NEVER_READY, spec: { timeouts: { conditionWait: "500ms" } } }),
      ]);
      const via = await sb.shard("general").proxy();
      const status = async (path: string, track = "a") =>
        (await sb.request(`A.b.${namespace}.test`, { via, path, headers: { "x-track": track } })).status;
      await waitFor(async () => expect(await status("/api/1")).toBe(200));
      expect([await status("/apis"), await status("/api", "b")]).toEqual([404, 404]);

      await matched.patch({ spec: { timeouts: { responseHeader: "100ms" } } });
      await waitFor(async () => expect(await status("/api?delay=1000")).toBe(504));
      await matched.patch({ spec: { scaleTargetRef: { portName: "absent" } } });
      await waitFor(async () => expect(await status("/api")).toBe(500));
      await matched.delete();
      await waitFor(async () => expect(await status("/api")).toBe(404));

      expect(await Promise.all([failing.request(), waiting.request()])).toMatchObject([
        { status: 200, json: { app: spare.name } },
        { status: 504 },
      ]);
    },
  );

  test.concurrent(
    "an InterceptorRoute's static routes, cap and placeholder follow their ConfigMap",
    async () => {
      const name = unique("pages");
      const app = await sb.app({
        namespace,
        kind: "InterceptorRoute",
        env: NEVER_READY,
        spec: {
          coldStart: {
            maxPendingRequests: 1,
            overflow: "Placeholder",
            placeholder: { response: { statusCode: 429, bodyFromConfigMap: { name, key: "busy.html" } } },
          },
          staticRoutes: [
            { rules: [{ paths: [{ value: "/robots.txt" }] }], response: { bodyFromConfigMap: { name } } },
          ],
        },
      });
      const answers = (path: string, answer: object) =>
        waitFor(async () => expect(await app.request({ path })).toMatchObject(answer));
      await sb.kube.create(CONFIG_MAPS, {
        metadata: { namespace, name },
        data: { "robots.txt": "one", "busy.html": "busy" },
      });
      await answers("/robots.txt", { status: 500 });
      await sb.patch(CONFIG_MAPS, namespace, name, {
        metadata: { labels: { "http.keda.sh/response-body": "true" } },
      });
      await answers("/robots.txt", { status: 200, text: "one" });
      await sb.patch(CONFIG_MAPS, namespace, name, { data: { "robots.txt": "two" } });
      await answers("/robots.txt", { status: 200, text: "two" });

      const giveUp = new AbortController();
      const held = app.request({ signal: giveUp.signal }).catch(() => "gave up");
      const heldCount = () =>
        sb.shard("general").metric("interceptor", "shardgate_held_requests", { route_name: app.name });
      await waitFor(async () => expect(await heldCount()).toBe(1));
      expect(await app.request()).toMatchObject({
        status: 429,
        text: "busy",
        headers: { "content-type": "text/html; charset=utf-8" },
      });
      giveUp.abort();
      expect(await held).toBe("gave up");
      await waitFor(async () => expect(await heldCount()).toBe(0));
    },
  );

  // On SIGTERM the app cuts its idle HTTP/1.1 connections. A POST that is sent at that moment must not be sent again.
  test.concurrent.each([
    { PROTOCOL: "http", preStop: 0, posts: false },
    { PROTOCOL: "http", preStop: 5, posts: true },
    { PROTOCOL: "h2c", preStop: 0, posts: true },
  ])(
    "a rolling update of an $PROTOCOL app with $preStop s of preStop fails no request (POSTs too: $posts)",
    async ({ PROTOCOL, preStop, posts }) => {
      const app = await sb.app({ namespace, replicas: 2, env: { PROTOCOL }, spec: { replicas: { min: 2 } } });
      const rolledOut = () =>
        sb.kubectl("rollout", "status", `--namespace=${namespace}`, `deployment/${app.name}`);
      if (preStop > 0) {
        const container = { name: "app", lifecycle: { preStop: { sleep: { seconds: preStop } } } };
        const patch = JSON.stringify({ spec: { template: { spec: { containers: [container] } } } });
        await sb.kubectl("patch", `--namespace=${namespace}`, `deployment/${app.name}`, `--patch=${patch}`);
      }
      await rolledOut();
      const before = (await app.pods()).map(({ name }) => name);
      const load = mixedLoad(app, { posts });
      await load.more();
      await sb.kubectl("rollout", "restart", `--namespace=${namespace}`, `deployment/${app.name}`);
      await rolledOut();
      await load.more();
      expect(await load.failures()).toEqual([]);
      expect(before).not.toContain((await app.request()).json.pod);
    },
  );

  test.concurrent("gRPC through the gateway wakes an app", async () => {
    const app = await sb.app({ namespace, env: { PROTOCOL: "h2c" } });
    await serveWordsInstead(app);
    expect(await callWords(new URL(sb.endpoints.gateway).host, app.host)).toEqual(ALL_ANSWERS);
  });
});

describe("with two replicas, TLS, Service addresses and h2c from the gateway", () => {
  let shard: ShardRelease;
  let app: App;

  async function mountCertificate(commonName: string) {
    const { certFile, keyFile } = issue(scratchDirectory(), app.host, commonName);
    const stringData = {
      "tls.crt": readFileSync(certFile, "utf8"),
      "tls.key": readFileSync(keyFile, "utf8"),
    };
    await sb.apply({
      apiVersion: "v1",
      kind: "Secret",
      metadata: { namespace: app.namespace, name: "edge" },
      stringData,
    });
  }

  beforeAll(async () => {
    const namespace = await sb.namespace("edge", {});
    app = await sb.app({ namespace, wait: false });
    await mountCertificate("first");
    const interceptor = {
      replicas: 2,
      tls: { enabled: true, secrets: ["edge"] },
      upstream: { address: "service" },
      service: { h2c: true },
      accessLog: true,
      resources: { limits: { memory: "576Mi" } },
    };
    shard = await sb.installShard(
      unique("edge"),
      { selector: { namespaces: [namespace] }, interceptor },
      { namespace },
    );
    await app.ready();
  });

  test("gRPC through the gateway arrives over HTTP/2", async () => {
    const words = await sb.app({ namespace: app.namespace });
    await serveWordsInstead(words);
    expect(await callWords(new URL(sb.endpoints.gateway).host, words.host)).toEqual(ALL_ANSWERS);
    await waitFor(async () => {
      const logged = (await shard.logs("interceptor")).filter(
        ({ msg, key }) => msg === "request" && key?.endsWith(words.name),
      );
      expect(logged.map(({ protocol }) => protocol)).toEqual(Array(5).fill("HTTP/2"));
    });
  });

  test("the memory budget follows the pod's limit", async () => {
    const [pod] = await shard.pods("interceptor");
    expect(await pod!.metric("shardgate_memory_budget_bytes")).toBe(192 * 2 ** 20);
  });

  test("a renewed Secret is served without a restart", async () => {
    const [pod] = await shard.pods("interceptor");
    const port = Number(new URL(await pod!.url(TLS_PORT)).port);
    const commonName = async () => {
      const socket = connect({ host: "127.0.0.1", port, servername: app.host, rejectUnauthorized: false });
      await once(socket, "secureConnect");
      const { CN } = socket.getPeerCertificate().subject;
      socket.destroy();
      return CN;
    };
    expect(await commonName()).toBe("first");
    await mountCertificate("second");
    await waitFor(async () => expect(await commonName()).toBe("second"));
    expect(pod!.logs().filter(({ msg }) => msg === "starting")).toHaveLength(1);
  });

  test("a rolling update of the interceptors under load fails no request, not even one of 20 s", async () => {
    const old = await shard.pods("interceptor");
    const load = mixedLoad(app);
    await load.more();
    const path = `/routes/HTTPScaledObject/${app.namespace}/${app.name}`;
    const { uid } = (await app.object()).metadata;
    // The app answers after 20 s and the end of the body, so the request is open however late the pod's turn comes.
    const acrossShutdown = async (pod: Pod) => {
      const [proxy, admin] = [await pod.url(8080), await pod.url(ADMIN_PORT)];
      const slow = request(`${proxy}/?delay=20000`, { method: "POST", headers: { host: app.host } });
      const answer = once(slow, "response");
      slow.write("begun");
      // Unready and no longer sent to, it still reports the slow request.
      const reported = waitFor(
        async () => {
          expect((await sb.request("admin", { via: admin, path: "/readyz" })).status).toBe(503);
          expect((await sb.request("admin", { via: admin, path })).json).toMatchObject({
            uid,
            generation: 1,
            open: 1,
          });
        },
        { timeoutMs: 120_000 },
      );
      const [[response]] = await Promise.all([answer, reported.finally(() => slow.end())]);
      return response.resume().statusCode;
    };
    const deployment = `deployment/${componentName(shard.name, "interceptor")}`;
    const [statuses] = await Promise.all([
      Promise.all(old.map(acrossShutdown)),
      sb.kubectl("rollout", "restart", `--namespace=${shard.namespace}`, deployment),
    ]);
    expect(statuses).toEqual([200, 200]);
    await shard.rolledOut();
    await waitFor(() => old.every((pod) => pod.logs().some(({ msg }) => msg === "stopped")));
    await load.more();
    expect(await load.failures()).toEqual([]);
  });
});
