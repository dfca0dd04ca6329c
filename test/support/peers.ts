/**
 * Runs real KEDA and the real KEDA HTTP add-on as pods of a sandbox, for opt-in tests and benchmarks.
 * SHARDGATE_PEERS names a folder with their binaries, under the names in `Binary`.
 */
import { existsSync, mkdtempSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { run } from "../../tools/sandbox/shell.ts";
import { crd } from "../../tools/sandbox/stand-in-crds.ts";
import type { StringMap } from "../../shared/api/meta.ts";
import type { Pod } from "./pod.ts";
import { DEPLOYMENTS, PODS } from "./resources.ts";
import type { Sandbox } from "./sandbox.ts";
import { waitFor } from "./wait.ts";

type Binary = "keda-operator" | "keda-adapter" | `addon-${AddOnComponent}`;
export type AddOnComponent = "operator" | "interceptor" | "scaler";

export const ADD_ON_PROXY = "keda-add-ons-http-interceptor-proxy";
export const ADD_ON_ADMIN = "keda-add-ons-http-interceptor-admin";
export const ADD_ON_SCALER = "keda-add-ons-http-external-scaler";
const ADD_ON_DEPLOYMENTS: Record<AddOnComponent, string> = {
  operator: "keda-add-ons-http-controller-manager",
  interceptor: "keda-add-ons-http-interceptor",
  scaler: "keda-add-ons-http-external-scaler",
};

export interface PeerOptions {
  /** Where the pods run. */
  namespace?: string;
  /** The only namespace whose objects they see. Set it where a shard runs beside them. */
  watchNamespace?: string;
}

export function hasPeers(): boolean {
  return Boolean(process.env.SHARDGATE_PEERS);
}

/** With `metrics`, KEDA's metrics server runs too, without which its HPAs cannot scale beyond one replica. */
export async function startKeda(
  sandbox: Sandbox,
  { namespace = "keda", watchNamespace = "", metrics = false }: PeerOptions & { metrics?: boolean } = {},
): Promise<void> {
  const kinds = {
    "keda.sh": ["ScaledJob", "TriggerAuthentication", "ClusterTriggerAuthentication"],
    "eventing.keda.sh": ["CloudEventSource", "ClusterCloudEventSource"],
  };
  await sandbox.apply(
    ...Object.entries(kinds).flatMap(([group, names]) =>
      names.map((kind) => crd(group, kind, `${kind.toLowerCase()}s`, ["v1alpha1"])),
    ),
    ...account(namespace),
  );
  await sandbox.kubectl("wait", "--for=condition=Established", "crd", "--all");

  const certs = await certificates(sandbox, `keda-operator.${namespace}.svc.cluster.local`);
  const env = { WATCH_NAMESPACE: watchNamespace, POD_NAMESPACE: namespace };
  const operator = {
    binary: "keda-operator",
    args: [`--cert-dir=${certs}`],
    env,
    ports: { grpc: 9666 },
  } as const;
  await sandbox.apply(
    deployment(namespace, "keda-operator", operator),
    service(namespace, "keda-operator", "keda-operator", "grpc", 9666),
  );
  await rolledOut(sandbox, namespace, "keda-operator");
  if (!metrics) return;

  const name = "keda-metrics-apiserver";
  const args = [
    "--secure-port=6443",
    `--cert-dir=${certs}`,
    `--client-ca-file=${certs}/ca.crt`,
    `--tls-cert-file=${certs}/tls.crt`,
    `--tls-private-key-file=${certs}/tls.key`,
  ];
  const group = "external.metrics.k8s.io";
  await sandbox.apply(
    deployment(namespace, name, { binary: "keda-adapter", args, env, ports: { https: 6443 } }),
    service(namespace, name, name, "https", 443),
    {
      apiVersion: "apiregistration.k8s.io/v1",
      kind: "APIService",
      metadata: { name: `v1beta1.${group}` },
      spec: {
        group,
        version: "v1beta1",
        service: { namespace, name },
        caBundle: readFileSync(join(certs, "ca.crt"), "base64"),
        groupPriorityMinimum: 100,
        versionPriority: 100,
      },
    },
  );
  await sandbox.kubectl("wait", "--for=condition=Available", "--timeout=90s", `apiservice/v1beta1.${group}`);
}

export interface AddOnOptions extends PeerOptions {
  /** Those not listed get a Deployment without replicas. */
  components?: AddOnComponent[];
  /** For all three. Their settings are otherwise the defaults, but with direct pod routing on. */
  env?: StringMap;
}

/** The add-on, under the names that its chart gives its Deployments and Services. */
export class AddOn {
  readonly namespace: string;
  readonly #sandbox: Sandbox;

  constructor(sandbox: Sandbox, namespace: string) {
    this.#sandbox = sandbox;
    this.namespace = namespace;
  }

  /** The proxy Service inside the sandbox, as `host:port`. */
  get proxyAddress(): string {
    return `${ADD_ON_PROXY}.${this.namespace}.svc.cluster.local.:8080`;
  }

  /** A URL that leads to it from outside. */
  async proxy(): Promise<string> {
    return `http://${await this.#sandbox.forward(this.proxyAddress)}`;
  }

  pods(component: AddOnComponent): Promise<Pod[]> {
    return this.#sandbox.pods(this.namespace, `app=${ADD_ON_DEPLOYMENTS[component]}`);
  }

  /** Waits until just that many pods are left, all ready. */
  async scale(component: AddOnComponent, replicas: number): Promise<void> {
    const name = ADD_ON_DEPLOYMENTS[component];
    await this.#sandbox.patch(DEPLOYMENTS, this.namespace, name, { spec: { replicas } });
    await rolledOut(this.#sandbox, this.namespace, name);
  }
}

export async function startAddOn(sandbox: Sandbox, options: AddOnOptions = {}): Promise<AddOn> {
  const {
    namespace = "keda",
    watchNamespace = "",
    components = ["interceptor", "scaler", "operator"],
  } = options;
  const env = {
    KEDA_HTTP_WATCH_NAMESPACE: watchNamespace,
    KEDA_HTTP_PROXY_PORT: "8080",
    KEDA_HTTP_ADMIN_PORT: "9090",
    KEDA_HTTP_DIRECT_POD_ROUTING: "true",
    KEDA_HTTP_SCALER_PORT: "9090",
    KEDA_HTTP_SCALER_TARGET_ADMIN_NAMESPACE: namespace,
    KEDA_HTTP_SCALER_TARGET_ADMIN_SERVICE: ADD_ON_ADMIN,
    KEDA_HTTP_SCALER_TARGET_ADMIN_DEPLOYMENT: ADD_ON_DEPLOYMENTS.interceptor,
    KEDA_HTTP_SCALER_TARGET_ADMIN_PORT: "9090",
    KEDA_HTTP_OPERATOR_NAMESPACE: namespace,
    KEDA_HTTP_OPERATOR_WATCH_NAMESPACE: watchNamespace,
    KEDA_HTTP_OPERATOR_EXTERNAL_SCALER_SERVICE: ADD_ON_SCALER,
    KEDA_HTTP_OPERATOR_EXTERNAL_SCALER_PORT: "9090",
    ...options.env,
  };
  const part = (
    component: AddOnComponent,
    ports: Program["ports"],
    more: Partial<Program> = {},
    ...flags: string[]
  ) =>
    deployment(namespace, ADD_ON_DEPLOYMENTS[component], {
      binary: `addon-${component}`,
      args: ["--zap-log-level=info", ...flags],
      replicas: Number(components.includes(component)),
      env,
      ports,
      ...more,
    });
  await sandbox.apply(
    ...account(namespace),
    part("interceptor", { admin: 9090, proxy: 8080 }, { readyPath: "/readyz" }),
    part("scaler", { grpc: 9090 }),
    part("operator", { probes: 8081 }, { readyPath: "/readyz" }, "--leader-elect"),
    service(namespace, ADD_ON_PROXY, ADD_ON_DEPLOYMENTS.interceptor, "proxy", 8080),
    service(namespace, ADD_ON_ADMIN, ADD_ON_DEPLOYMENTS.interceptor, "admin", 9090),
    service(namespace, ADD_ON_SCALER, ADD_ON_DEPLOYMENTS.scaler, "grpc", 9090),
  );
  for (const component of components) await rolledOut(sandbox, namespace, ADD_ON_DEPLOYMENTS[component]);
  return new AddOn(sandbox, namespace);
}

interface Program {
  binary: Binary;
  args: readonly string[];
  env: StringMap;
  /** The first is probed. */
  ports: Record<string, number>;
  readyPath?: string;
  replicas?: number;
}

function deployment(namespace: string, name: string, program: Program): object {
  const { binary, args, env, ports, readyPath, replicas = 1 } = program;
  const [port] = Object.values(ports);
  const container = {
    name: "main",
    image: "shardgate/host",
    command: [pathOf(binary), ...args],
    env: Object.entries(env).map(([variable, value]) => ({ name: variable, value })),
    ports: Object.entries(ports).map(([portName, containerPort]) => ({ name: portName, containerPort })),
    readinessProbe: {
      periodSeconds: 2,
      ...(readyPath ? { httpGet: { port, path: readyPath } } : { tcpSocket: { port } }),
    },
  };
  const labels = { app: name };
  return {
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { namespace, name },
    spec: {
      replicas,
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { serviceAccountName: "peer", containers: [container] } },
    },
  };
}

function service(namespace: string, name: string, app: string, portName: string, port: number): object {
  const spec = { selector: { app }, ports: [{ name: portName, port, targetPort: portName }] };
  return { apiVersion: "v1", kind: "Service", metadata: { namespace, name }, spec };
}

/** What the peers are granted is not under test. */
function account(namespace: string): object[] {
  return [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name: "peer" } },
    {
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: `peer-${namespace}` },
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "ServiceAccount", namespace, name: "peer" }],
    },
  ];
}

function pathOf(binary: Binary): string {
  const path = resolve(process.env.SHARDGATE_PEERS ?? "", binary);
  if (hasPeers() && existsSync(path)) return path;
  throw new Error(`set SHARDGATE_PEERS to a folder that holds the binary ${binary}`);
}

/** One self-signed certificate serves as CA, server and client. */
async function certificates(sandbox: Sandbox, operatorHost: string): Promise<string> {
  const folder = mkdtempSync(sandbox.layout.state("keda-certs-"));
  const adapterHost = operatorHost
    .replace("keda-operator", "keda-metrics-apiserver")
    .replace(".cluster.local", "");
  await run("openssl", [
    ..."req -x509 -noenc -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=keda".split(" "),
    "-addext",
    `subjectAltName=DNS:${operatorHost},DNS:${adapterHost}`,
    "-keyout",
    join(folder, "tls.key"),
    "-out",
    join(folder, "tls.crt"),
  ]);
  await run("cp", [join(folder, "tls.crt"), join(folder, "ca.crt")]);
  return folder;
}

async function rolledOut(sandbox: Sandbox, namespace: string, name: string): Promise<void> {
  await waitFor(async () => {
    const { spec } = await sandbox.kube.get<any>(DEPLOYMENTS, namespace, name);
    const pods = await sandbox.kube.list<any>(PODS, { namespace, labelSelector: `app=${name}` });
    const ready = pods.filter(({ status }) => status.containerStatuses?.[0]?.ready);
    if (pods.length !== spec.replicas || ready.length !== spec.replicas) {
      throw new Error(`${name} has not rolled out; see ${sandbox.layout.pod(namespace, "")}`);
    }
  });
}
