/** The values that only the chart reads: images, pods and the objects around them. */
import * as z from "zod";
import { choice, duration, flag, integer, list, section, stringMap, text } from "./fields.ts";

type Manifest = Record<string, unknown>;

/** A piece of a Kubernetes object. The API server checks its contents. */
function manifest(fallback: Manifest = {}): z.ZodType<Manifest> {
  return z
    .preprocess((value) => value ?? {}, z.record(z.string(), z.unknown(), { error: "write a map" }))
    .prefault(fallback)
    .meta({ type: ["object", "null"], default: fallback });
}

function manifests(): z.ZodType<Manifest[]> {
  return list(z.record(z.string(), z.unknown(), { error: "write a map" }));
}

function matching(pattern: RegExp, error: string): z.ZodType<string> {
  return text()
    .refine((value) => pattern.test(value), { error })
    .meta({ pattern: pattern.source });
}

const SERVICE_NAME = /^([a-z]([-a-z0-9]{0,61}[a-z0-9])?)?$/;
const SERVICE_NAME_HINT = 'write up to 63 lower-case letters, digits and "-", starting with a letter';

function sizeValues(cpu: string, memory: string, memoryLimit: string): z.ZodRawShape {
  return {
    replicas: integer(2, { max: 1000 }).describe("Number of pods."),
    resources: manifest({ requests: { cpu, memory }, limits: { memory: memoryLimit } }).describe(
      "The container's requests and limits.",
    ),
  };
}

function podValues(...size: Parameters<typeof sizeValues>): z.ZodRawShape {
  return {
    ...sizeValues(...size),
    podDisruptionBudget: flag(true).describe("Let node drains evict only one pod at a time."),
    podLabels: stringMap().describe("Extra labels on the pods."),
    podAnnotations: stringMap().describe("Extra annotations on the pods."),
    serviceAccountAnnotations: stringMap().describe("Annotations on the ServiceAccount."),
    nodeSelector: stringMap().describe("The pods' nodeSelector."),
    tolerations: manifests().describe("The pods' tolerations."),
    affinity: manifest().describe("The pods' affinity."),
    topologySpreadConstraints: manifests().describe(
      "Empty spreads the pods over nodes and zones where it can.",
    ),
    priorityClassName: text().describe("The pods' PriorityClass."),
    extraEnv: manifests().describe("Extra environment variables, as in a container's env."),
    extraVolumes: manifests().describe("Extra volumes of the pods."),
    extraVolumeMounts: manifests().describe("Extra mounts of the container."),
  };
}

export const rootValues = {
  image: section({
    repository: text("shardgate").describe("Where you pushed the image."),
    tag: text().describe("Empty takes the chart's appVersion."),
    digest: matching(/^(sha256:[0-9a-f]{64})?$/, "write sha256: and 64 hexadecimal digits").describe(
      "Pins the image, as sha256:…, in place of the tag.",
    ),
    pullPolicy: choice(["IfNotPresent", "Always", "Never"]).describe("The containers' imagePullPolicy."),
  }),
  imagePullSecrets: manifests().describe("Pull Secrets, each as {name}."),
  hooks: section({
    enabled: flag(true).describe(
      "Check the values before an install, and wait for departing objects to move before an upgrade, rollback or uninstall.",
    ),
    podLabels: stringMap().describe(
      "Extra labels on the pods of the hook Jobs and of `helm test`, such as one that keeps a sidecar out.",
    ),
    podAnnotations: stringMap().describe("Extra annotations on those pods."),
  }),
  installer: section({
    serviceAccount: matching(
      /^([-a-z0-9]+\/[-a-z0-9.]+)?$/,
      "write NAMESPACE/NAME, such as ci/deployer",
    ).describe(
      "As NAMESPACE/NAME. Only for `helm template --show-only templates/installer.yaml`, which then gives the roles that this account needs to manage the release.",
    ),
  }),
  commonLabels: stringMap().describe("Labels on every object of the release."),
  clusterDomain: text("cluster.local").describe("The cluster's DNS domain."),
  podSecurityContext: manifest({ runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } }).describe(
    "Every pod's securityContext. The image runs under any user ID.",
  ),
  securityContext: manifest({
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    capabilities: { drop: ["ALL"] },
  }).describe("Every container's securityContext."),
  networkPolicy: section({
    enabled: flag(true).describe("Admit to each port only those who need it. Egress is not limited."),
    proxyFrom: manifests().describe(
      "Peers that may reach the proxy, such as the gateway and its health checks. Empty admits all.",
    ),
    frontFrom: manifests().describe(
      "Peers that may reach the ports of front Services: gateways and all pods that call one. Empty admits all.",
    ),
    scalerFrom: manifests().describe(
      "Peers that may reach the scaler's gRPC port, such as KEDA. Empty admits all.",
    ),
    reportsFrom: manifests().describe(
      "Peers that may read apps' last requests from the scaler: the control plane, for `explain` and `savings`. Empty admits none.",
    ),
    shardNamespaces: manifest().describe(
      "Label selector of the namespaces whose interceptors may send mirrored requests. Empty admits those of all.",
    ),
    metricsFrom: manifests().describe("Peers that may scrape metrics. Empty admits all."),
  }),
  serviceMonitor: section({
    enabled: flag(false).describe("Create a ServiceMonitor for the Prometheus operator."),
    interval: duration("30s", { min: "1s" }).describe("Time between scrapes."),
    labels: stringMap().describe("Labels by which your Prometheus selects ServiceMonitors."),
  }),
  global: manifest().describe("Unused. Helm passes it to every subchart."),
};

/** The pods of a compact shard take their other values from the three components. */
export const compactValues = sizeValues("25m", "96Mi", "1Gi");

export const controllerValues = podValues("10m", "96Mi", "512Mi");

export const scalerValues = {
  ...podValues("10m", "96Mi", "512Mi"),
  service: section({
    name: matching(SERVICE_NAME, SERVICE_NAME_HINT).describe(
      "Name of the gRPC Service. Empty takes shardgate-<shard>-scaler.",
    ),
  }),
};

export const interceptorValues = {
  ...podValues("100m", "128Mi", "1Gi"),
  service: section({
    name: matching(SERVICE_NAME, SERVICE_NAME_HINT).describe(
      "Name of the proxy Service. Empty takes shardgate-<shard>-proxy.",
    ),
    annotations: stringMap().describe("Annotations on the proxy Service."),
    h2c: flag(false).describe(
      "Ask the gateway to speak HTTP/2 on port 8080 too, and so for every app of the shard. WebSockets then fail. Apps whose Service port names HTTP/2 do not need it.",
    ),
  }),
  autoscaling: section({
    enabled: flag(false).describe("Scale the interceptors with their load, and ignore `replicas`."),
    kind: choice(["HorizontalPodAutoscaler", "ScaledObject"]).describe(
      "A HorizontalPodAutoscaler follows CPU. A ScaledObject follows open requests, and needs KEDA.",
    ),
    minReplicas: integer(2, { min: 1 }).describe("Fewest interceptors."),
    maxReplicas: integer(10, { min: 1 }).describe("Most interceptors."),
    targetCpuPercent: integer(200, { min: 1 }).describe("CPU per pod, as a percentage of its request."),
    targetPendingRequests: integer(200, { min: 1 }).describe("Open requests per pod, for a ScaledObject."),
  }),
};
