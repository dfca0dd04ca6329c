/** Runs Envoy Gateway and its Envoy as pods of a sandbox, from programs and a chart on this machine. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseAllDocuments } from "yaml";
import { GATEWAYS, SERVICES } from "../../../shared/api/resources.ts";
import { waitFor, type Sandbox } from "../../support/index.ts";

const NAMESPACE = "envoy-gateway-system";
const HOST_IMAGE = "shardgate/host";

export interface EnvoyGatewayPaths {
  envoy: string;
  controller: string;
  chart: string;
}

/** Throws unless all three are given and exist. */
export function envoyGatewayPaths(env: NodeJS.ProcessEnv): EnvoyGatewayPaths {
  const faults: string[] = [];
  const pathIn = (variable: string, what: string): string => {
    const path = env[variable];
    if (!path) faults.push(`set ${variable} to ${what}`);
    else if (!existsSync(path)) faults.push(`${variable}: there is no ${path}; set it to ${what}`);
    return resolve(path ?? "");
  };
  const paths = {
    envoy: pathIn("SHARDGATE_ENVOY", "the envoy program"),
    controller: pathIn("SHARDGATE_ENVOY_GATEWAY", "the envoy-gateway program"),
    chart: pathIn("SHARDGATE_ENVOY_GATEWAY_CHART", "the folder of Envoy Gateway's Helm chart, gateway-helm"),
  };
  if (faults.length > 0) throw new Error(`The gateway suite cannot run:\n${faults.join("\n")}`);
  return paths;
}

/** Installs Envoy Gateway's CRDs, and the real ones of the Gateway API that come with them. */
export async function installCrds(sb: Sandbox, { chart }: EnvoyGatewayPaths): Promise<void> {
  await sb.kubectl("apply", "--server-side", "--recursive", `--filename=${join(chart, "charts/crds/crds")}`);
  await sb.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all");
}

/** Starts the Gateway that deploy/examples/envoy-gateway.yaml names, and gives a URL that leads to it. */
export async function startEnvoyGateway(sb: Sandbox, paths: EnvoyGatewayPaths): Promise<string> {
  await sb.kubectl("create", "namespace", NAMESPACE);
  await sb.apply(...(await renderChart(sb, paths)), ...gatewayObjects(paths));
  const service = await waitFor(
    async () => {
      const gateway = await sb.kube.get<any>(GATEWAYS, NAMESPACE, "shared");
      const programmed = gateway.status?.conditions?.find(({ type }: any) => type === "Programmed");
      if (programmed?.status !== "True")
        throw new Error(`${programmed?.message}; see the logs in ${sb.layout.pod(NAMESPACE, "")}`);
      const labelSelector = "gateway.envoyproxy.io/owning-gateway-name=shared";
      return (await sb.kube.list<any>(SERVICES, { namespace: NAMESPACE, labelSelector }))[0];
    },
    { timeoutMs: 240_000 },
  );
  return `http://${await sb.forward(`${service.spec.clusterIP}:80`)}`;
}

async function renderChart(sb: Sandbox, { chart, controller }: EnvoyGatewayPaths): Promise<object[]> {
  // In Envoy Gateway's sources, the chart has only the template of its values file.
  const values = ["values.yaml", "values.tmpl.yaml"].map((file) => join(chart, file)).find(existsSync);
  const rendered = await sb.helm(
    "template",
    "eg",
    chart,
    `--namespace=${NAMESPACE}`,
    `--values=${values}`,
    "--set=crds.enabled=false,topologyInjector.enabled=false",
    `--set=global.images.envoyGateway.image=local/${HOST_IMAGE}:1,global.images.envoyGateway.pullPolicy=Never`,
  );
  const objects = parseAllDocuments(rendered).flatMap((document) => document.toJS() ?? []);
  for (const container of objects.flatMap(({ spec }) => spec?.template?.spec.containers ?? []))
    container.command = [controller, ...(container.command?.slice(1) ?? [])];
  return objects;
}

function gatewayObjects({ envoy }: EnvoyGatewayPaths): object[] {
  // A pod of the sandbox has one container, and shares the machine's shared memory with other Envoys.
  const containers = [
    { name: "envoy", image: HOST_IMAGE, command: [envoy] },
    { name: "shutdown-manager", $patch: "delete" },
  ];
  const kubernetes = {
    envoyService: { type: "ClusterIP" },
    envoyDeployment: { patch: { value: { spec: { template: { spec: { containers } } } } } },
  };
  const proxy = { kind: "EnvoyProxy", namespace: NAMESPACE, name: "sandbox" };
  return [
    {
      apiVersion: "gateway.envoyproxy.io/v1alpha1",
      kind: proxy.kind,
      metadata: { namespace: proxy.namespace, name: proxy.name },
      spec: { extraArgs: ["--disable-hot-restart"], provider: { type: "Kubernetes", kubernetes } },
    },
    {
      apiVersion: GATEWAYS.apiVersion,
      kind: "GatewayClass",
      metadata: { name: "envoy" },
      spec: {
        controllerName: "gateway.envoyproxy.io/gatewayclass-controller",
        parametersRef: { group: "gateway.envoyproxy.io", ...proxy },
      },
    },
    sharedGateway(NAMESPACE, "envoy"),
  ];
}

export function sharedGateway(namespace: string, gatewayClassName: string): object {
  const listener = {
    name: "web",
    port: 80,
    protocol: "HTTP",
    allowedRoutes: { namespaces: { from: "All" } },
  };
  return {
    apiVersion: GATEWAYS.apiVersion,
    kind: GATEWAYS.kind,
    metadata: { namespace, name: "shared" },
    spec: { gatewayClassName, listeners: [listener] },
  };
}
