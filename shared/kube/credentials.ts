import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import type { RequestOptions } from "node:https";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import { createSecureContext } from "node:tls";

const SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";

/** How to reach one API server as one identity. */
export interface Credentials {
  readonly server: URL;
  /** The pod's own namespace, or the kubeconfig context's. */
  readonly namespace: string;
  /** TLS options and headers as of now. Tokens rotate, so the client asks again from time to time. */
  requestOptions(): Promise<RequestOptions>;
}

export interface KubeconfigChoice {
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

/** Takes a named kubeconfig if there is one, else the pod's ServiceAccount, else `~/.kube/config`. */
export async function loadCredentials(choice: KubeconfigChoice = {}): Promise<Credentials> {
  const { KUBECONFIG, KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = "443" } = process.env;
  const named = choice.kubeconfig || choice.context || KUBECONFIG;
  return host && !named ? inCluster(host, port) : fromKubeconfig(choice);
}

function inCluster(host: string, port: string): Credentials {
  const read = (file: string): Promise<string> => readFile(join(SERVICE_ACCOUNT, file), "utf8");
  return {
    server: new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`),
    namespace: readFileSync(join(SERVICE_ACCOUNT, "namespace"), "utf8").trim(),
    requestOptions: async () => ({
      // With `ca`, each connection would parse the certificate and keep a context of its own.
      secureContext: createSecureContext({ ca: await read("ca.crt") }),
      headers: { authorization: `Bearer ${(await read("token")).trim()}` },
    }),
  };
}

async function fromKubeconfig({ kubeconfig, context }: KubeconfigChoice): Promise<Credentials> {
  const searchPath = kubeconfig || process.env.KUBECONFIG || join(homedir(), ".kube", "config");
  const [first, ...others] = searchPath.split(":").filter((file) => existsSync(file));
  if (first === undefined)
    throw new Error(`no kubeconfig at ${searchPath}; set KUBECONFIG or pass --kubeconfig`);

  // The library is imported only here, because it costs most of a second and 75 MiB, and a pod does not need it.
  const { KubeConfig } = await import("@kubernetes/client-node/dist/config.js");
  const config = new KubeConfig();
  config.loadFromFile(first);
  for (const file of others) {
    const other = new KubeConfig();
    other.loadFromFile(file);
    // As with kubectl, the first file to define a name wins.
    config.clusters.push(...other.clusters);
    config.users.push(...other.users);
    config.contexts.push(...other.contexts);
    config.currentContext ||= other.currentContext;
  }
  if (context) config.setCurrentContext(context);

  const cluster = config.getCurrentCluster();
  if (!cluster) {
    const known = config.getContexts().map(({ name }) => name);
    throw new Error(
      `no context "${config.currentContext ?? ""}" in ${searchPath}; pass --context with one of: ${known.join(", ")}`,
    );
  }
  return {
    server: new URL(cluster.server),
    namespace: config.getContextObject(config.currentContext)?.namespace || "default",
    requestOptions: async () => {
      const options: RequestOptions = {};
      await config.applyToHTTPSOptions(options);
      // The library's agent opens a connection per request, so it is kept only if it leads to a proxy.
      if (!cluster.proxyUrl) delete options.agent;
      return options;
    },
  };
}
