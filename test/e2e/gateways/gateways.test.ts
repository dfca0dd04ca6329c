/** The same traffic behind Traefik and behind Envoy Gateway, with the Gateway API's real CRDs. */
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { get, type IncomingMessage } from "node:http";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import { parse } from "yaml";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { H2C_PORT_ANNOTATION, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { SERVICES, SHARDS, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { SCALE_TARGET_ANNOTATION } from "../../../shared/api/scaling.ts";
import { ALL_ANSWERS, callWords } from "../../support/grpc-words.ts";
import { unique, usePrivateSandbox, waitFor } from "../../support/index.ts";
import type { App, AppOptions, ShardRelease, Values } from "../../support/index.ts";
import { merged } from "../../support/merge.ts";
import { reported, settledOn } from "../../support/ownership.ts";
import { envoyGatewayPaths, installCrds, sharedGateway, startEnvoyGateway } from "./envoy-gateway.ts";

const paths = envoyGatewayPaths(process.env);
/** Envoy's default limits are 15 s for a response and 300 s for silence. Set this above 300 to pass the second too. */
const STREAM_SECONDS = Number(process.env.SHARDGATE_STREAM_SECONDS ?? 40);
const STREAM_TIMEOUT_MS = (STREAM_SECONDS + 180) * 1000;
const SETUP_TIMEOUT_MS = 600_000;

const SHARD_ANNOTATION = "example.com/shard";
const GRPC_APP = { env: { PROTOCOL: "h2c" }, command: ["node", join(ROOT, "test/support/grpc-words.ts")] };
/** A static route shows that the gateway has loaded an object's HTTPRoute, without waking the app. */
const LOADED = "/loaded";
const staticRoutes = [
  { rules: [{ paths: [{ value: LOADED }] }], responseMode: "Always", response: { body: "loaded" } },
];

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
const sb = usePrivateSandbox({ crds: false });
beforeAll(() => installCrds(sb, paths), SETUP_TIMEOUT_MS);

async function startTraefik(): Promise<string> {
  await sb.apply(read("tools/sandbox/gateway-class.yaml"), sharedGateway(SYSTEM_NAMESPACE, "traefik"));
  // It started before its CRDs, and would look for them again only after a back-off.
  await sb.program("traefik").signal("SIGKILL");
  return sb.endpoints.gateway;
}

describe.each([
  {
    gateway: "Traefik",
    tenancy: "traefik",
    start: startTraefik,
    values: { selector: { namespaceSelector: "tenancy=traefik" } } as Values,
    mirrorBy: "interceptor",
  },
  {
    gateway: "Envoy Gateway",
    tenancy: "envoy",
    start: () => startEnvoyGateway(sb, paths),
    values: parse(read("deploy/examples/envoy-gateway.yaml")) as Values,
    mirrorBy: "gateway",
  },
])("behind $gateway", ({ tenancy, start, values, mirrorBy }) => {
  let via: string;
  let namespace: string;
  let first: ShardRelease;
  let second: ShardRelease;

  beforeAll(async () => {
    via = await start();
    namespace = await sb.namespace(tenancy, { tenancy });
    [first, second] = await Promise.all([installShard("first"), installShard("second")]);
  }, SETUP_TIMEOUT_MS);

  /** The shard takes the objects that name it in an annotation. */
  function installShard(suffix: string): Promise<ShardRelease> {
    const name = `${tenancy}-${suffix}`;
    return sb.installShard(
      name,
      merged(values, {
        selector: { annotations: `${SHARD_ANNOTATION}=${name}` },
        handover: { drainPeriod: "5s" },
        interceptor: { accessLog: true },
      }),
    );
  }

  /** A sleeping app that the gateway already routes to. */
  async function deploy(
    { spec, ...options }: Partial<AppOptions> = {},
    shard = first,
    protocol = options.env?.PROTOCOL ? "HTTP/2" : "HTTP/1.1",
  ): Promise<App> {
    const name = unique("app");
    const app = await sb.app({
      namespace,
      name,
      kind: "InterceptorRoute",
      annotations: { [SHARD_ANNOTATION]: shard.name, [SCALE_TARGET_ANNOTATION]: name },
      spec: { staticRoutes, ...spec },
      wait: false,
      ...options,
    });
    await reported(app, "Served");
    await arrivesAt(shard, app, protocol);
    return app;
  }

  async function requestsAt(shard: ShardRelease, app: App): Promise<any[]> {
    const logs = await shard.logs("interceptor");
    return logs.filter(({ msg, key }) => msg === "request" && key?.endsWith(`/${app.name}`));
  }

  /** Waits until the gateway sends the app's requests to that shard, over that protocol. */
  async function arrivesAt(shard: ShardRelease, app: App, protocol: string): Promise<void> {
    await waitFor(async () => {
      expect((await app.request({ via, path: LOADED })).text).toBe("loaded");
      expect((await requestsAt(shard, app)).at(-1)?.protocol).toBe(protocol);
    });
  }

  async function split(spec: object): Promise<void> {
    const name = unique("split");
    await sb.kube.create(TRAFFIC_SPLITS, { metadata: { namespace, name }, spec });
    await sb.kubectl(
      "wait",
      `trafficsplit/${name}`,
      `--namespace=${namespace}`,
      "--for=condition=Ready",
      "--timeout=90s",
    );
  }

  async function openWebSocket({ host }: App): Promise<WebSocket> {
    const socket = new WebSocket(via.replace("http", "ws"), { headers: { host } });
    await once(socket, "open");
    return socket;
  }

  async function expectEcho(socket: WebSocket): Promise<void> {
    expect(socket.readyState).toBe(WebSocket.OPEN);
    socket.send("hello");
    expect(String((await once(socket, "message"))[0])).toBe("hello");
  }

  /** The times at which the pieces of a stream of one event a second arrive. Fails unless all events do. */
  async function readEvents({ host }: App, count: number): Promise<number[]> {
    const request = get(`${via}/?events=${count}`, { headers: { host }, agent: false });
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const pieces = await Array.fromAsync(response, (piece) => ({
      text: String(piece),
      at: performance.now(),
    }));
    expect(pieces.map(({ text }) => text).join("")).toBe(
      Array.from({ length: count }, (_, i) => `data: ${i}\n\n`).join(""),
    );
    return pieces.map(({ at }) => at);
  }

  const callGrpc = ({ host }: App) => callWords(new URL(via).host, host);

  test.concurrent("a request outlasts a cold start of 25 s", async () => {
    const app = await deploy({ env: { START_DELAY_MS: "25000" } });
    const { status, headers } = await app.request({ via, timeoutMs: 120_000 });
    expect([status, headers["x-keda-http-cold-start"]]).toEqual([200, "true"]);
  });

  test.concurrent("a response may take 30 s", async () => {
    const app = await deploy();
    expect((await app.request({ via, path: "/?delay=30000", timeoutMs: 120_000 })).status).toBe(200);
  });

  test.concurrent("the object's own timeout ends a request, with the interceptor's answer", async () => {
    const app = await deploy({ spec: { timeouts: { request: "20s" } } });
    expect((await app.httpRoutes())[0]?.spec.rules[0].timeouts).toEqual({ request: "25s" });
    expect(await app.request({ via, path: "/?delay=60000" })).toMatchObject({
      status: 504,
      text: "The request took longer than its route allows.\n",
    });
  });

  test.concurrent(
    `busy streams and a silent WebSocket last ${STREAM_SECONDS} s`,
    async () => {
      const [app, h2cApp] = await Promise.all([deploy(), deploy({ env: { PROTOCOL: "h2c" } })]);
      const socket = await openWebSocket(app);
      for (const times of await Promise.all([app, h2cApp].map((each) => readEvents(each, STREAM_SECONDS)))) {
        // A proxy that buffers would deliver them together.
        expect(times.at(-1)! - times[0]!).toBeGreaterThan(STREAM_SECONDS * 500);
      }
      await expectEcho(socket);
      socket.close();
    },
    STREAM_TIMEOUT_MS,
  );

  test.concurrent("gRPC and a WebSocket wake their apps and work at once, on one shard", async () => {
    const [words, chat] = await Promise.all([deploy(GRPC_APP), deploy()]);
    const [socket, answers] = await Promise.all([openWebSocket(chat), callGrpc(words)]);
    expect(answers).toEqual(ALL_ANSWERS);
    await expectEcho(socket);
    socket.close();
  });

  test.concurrent(
    "an app whose Service port turns to h2c gets HTTP/2, and still takes WebSockets",
    async () => {
      const app = await deploy();
      const ports = [{ name: "http", port: 8080, appProtocol: "kubernetes.io/h2c" }];
      await sb.patch(SERVICES, namespace, app.name, { spec: { ports } });
      await arrivesAt(first, app, "HTTP/2");
      const socket = await openWebSocket(app);
      await expectEcho(socket);
      socket.close();

      const handshake = { "sec-websocket-version": "13", "sec-websocket-key": `${"A".repeat(22)}==` };
      const headers = { host: app.host, connection: "Upgrade", upgrade: "WebSocket", ...handshake };
      const request = get(via, { headers, agent: false });
      const [response] = await Promise.race([once(request, "upgrade"), once(request, "response")]);
      response.socket.destroy();
      expect(response.statusCode).toBe(101);
    },
  );

  test.concurrent(
    "HTTP/2 apps with wildcard hosts take gRPC and WebSockets, and not those of an exact host",
    async () => {
      const [words, chat] = ["words", "chat"].map((name) => `${name}.${namespace}.example.com`);
      const under = (domain?: string) => ({
        host: `any.${domain}`,
        spec: { rules: [{ hosts: [`*.${domain}`] }] },
      });
      const protocol = values.gateway?.supports?.hostPrecedence ? "HTTP/2" : "HTTP/1.1";
      const [grpcApp, chatApp, exact] = await Promise.all([
        deploy({ ...GRPC_APP, ...under(words) }, first, protocol),
        deploy(under(chat)),
        deploy({ host: `exact.${chat}` }, second),
      ]);
      const ports = [{ name: "http", port: 8080, appProtocol: "kubernetes.io/h2c" }];
      await sb.patch(SERVICES, namespace, chatApp.name, { spec: { ports } });
      await arrivesAt(first, chatApp, protocol);
      expect(await callGrpc(grpcApp)).toEqual(ALL_ANSWERS);
      for (const [app, shard] of [
        [chatApp, first],
        [exact, second],
      ] as const) {
        const socket = await openWebSocket(app);
        await expectEcho(socket);
        socket.close();
        await waitFor(async () => (await requestsAt(shard, app)).some(({ status }) => status === 101));
      }
    },
  );

  test.concurrent("a split weighs two shards", async () => {
    const [stable, next] = await Promise.all([deploy(), deploy({}, second)]);
    await split({
      backends: [
        { name: stable.name, weight: 80 },
        { name: next.name, weight: 20 },
      ],
    });
    const load = stable.load({ via });
    await waitFor(() => next.name in load.result.byApp && stable.name in load.result.byApp);
    const before = { total: load.result.total, next: load.result.byApp[next.name]! };
    await load.more(500);
    const { total, failures, byApp } = await load.stop();
    expect(failures).toEqual([]);
    // Ten points are more than five standard deviations.
    expect(Math.abs((byApp[next.name]! - before.next) / (total - before.total) - 0.2)).toBeLessThan(0.1);
  });

  test.concurrent("gRPC works across a split with a shard that announces no h2c port", async () => {
    const older = await installShard("older");
    const [head, other] = await Promise.all([deploy(GRPC_APP), deploy(GRPC_APP, older)]);
    const metadata = { annotations: { [H2C_PORT_ANNOTATION]: null } };
    await sb.patch(SHARDS, SYSTEM_NAMESPACE, older.name, { metadata });
    await split({ backends: [{ name: head.name }, { name: other.name }] });
    await waitFor(async () =>
      expect((await head.httpRoutes())[0]?.spec.rules[0].backendRefs).toMatchObject([
        { port: 8082 },
        { port: 8080 },
      ]),
    );
    const failures: unknown[] = [];
    await waitFor(async () => {
      await callGrpc(head)
        .then((answers) => expect(answers).toEqual(ALL_ANSWERS))
        .catch((error) => failures.push(error));
      return (await requestsAt(older, other)).filter(({ path }) => path !== LOADED).length >= 10;
    });
    expect(failures).toEqual([]);
  });

  test.concurrent(`a mirror in another shard is woken by the ${mirrorBy}'s copies`, async () => {
    const [real, shadow] = await Promise.all([deploy(), deploy({}, second)]);
    await split({ backends: [{ name: real.name }], mirrors: [{ name: shadow.name, percent: 50 }] });
    const load = real.load({ via });
    await waitFor(async () => {
      const labels = { route_name: shadow.name, code: 200 };
      const [answered, pods] = [
        await second.metric("interceptor", "interceptor_request_count_total", labels),
        await shadow.pods(),
      ];
      return pods.some(({ ready }) => ready) && answered > 50;
    });
    const { failures, byApp } = await load.stop();
    expect([failures, Object.keys(byApp)]).toEqual([[], [real.name]]);
    const filters = (await real.httpRoutes())[0]?.spec.rules[0].filters ?? [];
    expect(filters.map(({ type }: any) => type)).toEqual(mirrorBy === "gateway" ? ["RequestMirror"] : []);
  });

  test.concurrent.each([
    ["HTTP/1.1", {}],
    ["HTTP/2", { env: { PROTOCOL: "h2c" } }],
  ])("an %s app moves to another shard and back under load, and no request fails", async (_, options) => {
    const app = await deploy(options);
    const load = app.load({ via });
    for (const shard of [second, first]) {
      await load.more(20);
      await app.patch({ metadata: { annotations: { [SHARD_ANNOTATION]: shard.name } } });
      await settledOn(app, shard.name);
    }
    await load.more(20);
    expect((await load.stop()).failures).toEqual([]);
  });
});
