/** Apps that are reached through a front Service, and the ways to them. */
import { once } from "node:events";
import { connect } from "node:net";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { WebSocket } from "ws";
import { GATEWAY_API_PORT, NODE_IP, PROMETHEUS_PORT } from "../../tools/sandbox/layout.ts";
import {
  ENDPOINT_SLICES,
  GRPC_ROUTES,
  HTTP_ROUTES,
  INGRESSES,
  SERVICES,
} from "../../shared/api/resources.ts";
import { type FrontSlice, readFrontSlice } from "../../shared/kube/front-slices.ts";
import { PODS } from "../../shared/kube/pods.ts";
import type { App, AppOptions } from "./app.ts";
import { merged } from "./merge.ts";
import { unique } from "./names.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

export const FRONT = "shardgate.dev/front-service";
export const ACTIVITY = "shardgate.dev/activity";
export const WAYS = ["own", "selectorless"] as const;
export type Way = (typeof WAYS)[number];

/** The values that let a shard of a sandbox front Services. */
export const FRONTING = {
  frontServices: { enabled: true, propagationDelay: "1s" },
  scaling: {
    activity: { prometheusUrl: `http://${NODE_IP}:${PROMETHEUS_PORT}`, interval: "1s", maxAge: "15s" },
  },
};

export interface FrontedOptions extends AppOptions {
  way: Way;
  /** The name of the Service that callers use. */
  front?: string;
}

export type Fronted = Awaited<ReturnType<typeof frontedApp>>;

/** Makes an app without hosts whose callers use port 80 of a Service. Unless told otherwise, it sleeps after 3 s. */
export async function frontedApp(sb: Sandbox, { way, front = unique("api"), ...options }: FrontedOptions) {
  const { namespace } = options;
  const name = way === "own" ? front : `${front}-pods`;
  const h2c = options.env?.PROTOCOL === "h2c";
  const port = { name: "http", port: 80, appProtocol: h2c ? "kubernetes.io/h2c" : undefined };
  if (way === "selectorless")
    await sb.kube.create<any>(SERVICES, { metadata: { name: front, namespace }, spec: { ports: [port] } });
  const app = await sb.app({
    ...options,
    name,
    annotations: {
      [FRONT]: front,
      "shardgate.dev/skip-httproute": "true",
      ...(way === "own" && { [ACTIVITY]: "traefik" }),
      ...options.annotations,
    },
    spec: merged({ hosts: [], scaleTargetRef: { port: 80 }, scaledownPeriod: 3 }, options.spec ?? {}),
    service: { ports: [{ ...port, targetPort: 8080 }], ...options.service },
    container:
      way === "own" ? { lifecycle: { preStop: { sleep: { seconds: 2 } } }, ...options.container } : {},
  });
  const host = `${front}.${namespace}.example.com`;
  const metadata = { name: front, namespace };

  const fronted = {
    app,
    front,
    namespace,
    host,

    slices: async (): Promise<FrontSlice[]> => {
      const labelSelector = `kubernetes.io/service-name=${front}`;
      const slices = await sb.kube.list<any>(ENDPOINT_SLICES, { namespace, labelSelector });
      return slices.flatMap((slice) => readFrontSlice(slice) ?? []);
    },

    /** A URL that leads to the Service's cluster IP, once kube-proxy takes connections for it. */
    async clusterUrl(): Promise<string> {
      const { spec } = await sb.kube.get<any>(SERVICES, namespace, front);
      const url = new URL(`http://${await sb.forward(`${spec.clusterIP}:80`)}`);
      // A request would wake the app, but bytes that are none only get an error.
      await waitFor(async () => {
        const socket = connect(Number(url.port), url.hostname);
        socket.write("?\r\n\r\n");
        await once(socket, "data", { signal: AbortSignal.timeout(500) }).finally(() => socket.destroy());
      });
      return url.origin;
    },

    async ingress(): Promise<void> {
      const paths = [
        { path: "/", pathType: "Prefix", backend: { service: { name: front, port: { number: 80 } } } },
      ];
      await sb.kube.create<any>(INGRESSES, { metadata, spec: { rules: [{ host, http: { paths } }] } });
      if (h2c)
        await sb.patch(SERVICES, namespace, front, {
          metadata: { annotations: { "traefik.ingress.kubernetes.io/service.serversscheme": "h2c" } },
        });
      await loaded(sb, `${namespace}-${front}-80@kubernetes`, h2c ? "h2c://" : "http://");
    },

    /** A route of the user's own, which adds the header `x-team` to each request. */
    async route(
      parent = { name: "shared", namespace: "shardgate-system" },
      kind: "HTTPRoute" | "GRPCRoute" = "HTTPRoute",
    ): Promise<void> {
      const filters = [
        {
          type: "RequestHeaderModifier",
          requestHeaderModifier: { set: [{ name: "x-team", value: "shop" }] },
        },
      ];
      const backendRefs = [{ group: "", kind: "Service", name: front, port: 80, weight: 1 }];
      const parentRefs = [{ group: "gateway.networking.k8s.io", kind: "Gateway", ...parent }];
      const spec = { parentRefs, hostnames: [host], rules: [{ filters, backendRefs }] };
      await sb.kube.create<any>(kind === "HTTPRoute" ? HTTP_ROUTES : GRPC_ROUTES, { metadata, spec });
      if (parent.namespace === "shardgate-system") await loaded(sb, `${namespace}-${front}-`, "://");
    },

    /** Waits until Traefik leads to the app's pods, and no longer to an interceptor. */
    reachedDirectly: () =>
      waitFor(async () => {
        const servers = await serversOf(sb, `${namespace}-${front}-`);
        return servers.length > 0 && servers.every((url) => url.endsWith(":8080"));
      }),

    asleep: () => asleep(sb, app),
  };
  return fronted;
}

/** Waits until the app has neither replicas nor pods. */
export async function asleep(sb: Sandbox, app: App): Promise<void> {
  await waitFor(async () => {
    const pods = await sb.kube.list(PODS, { namespace: app.namespace, labelSelector: `app=${app.name}` });
    return pods.length === 0 && (await app.replicas()) === 0;
  });
}

/** A trial request would wake the app, so Traefik's API is asked whether a route leads to a server of that scheme. */
async function loaded(sb: Sandbox, service: string, scheme: string): Promise<void> {
  await waitFor(async () => (await serversOf(sb, service)).some((url) => url.includes(scheme)));
}

/** The URLs to which Traefik sends the requests of its services whose names contain `service`. */
async function serversOf(sb: Sandbox, service: string): Promise<string[]> {
  const via = `http://${await sb.forward(`${NODE_IP}:${GATEWAY_API_PORT}`)}`;
  const { json } = await sb.request("traefik", { via, path: `/api/http/services?search=${service}` });
  return json.flatMap(({ serverStatus = {} }: any) => Object.keys(serverStatus));
}

export async function openWebSocket(via: string, host: string): Promise<WebSocket> {
  const socket = new WebSocket(via.replace("http", "ws"), { headers: { host } });
  await once(socket, "open");
  return socket;
}

export async function echoByWebSocket(socket: WebSocket, text: string): Promise<string> {
  socket.send(text);
  return String((await once(socket, "message"))[0]);
}

export async function echoByGrpc(via: string, host: string, text: string): Promise<string> {
  const options = { "grpc.default_authority": host, "grpc.enable_http_proxy": 0 };
  const client = new grpc.Client(new URL(via).host, grpc.credentials.createInsecure(), options);
  try {
    const call: any = promisify(client.makeUnaryRequest.bind(client));
    return await call("/Echo/echo", (message: string) => Buffer.from(message), String, text);
  } finally {
    client.close();
  }
}
