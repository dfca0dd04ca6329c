/**
 * Small stand-ins for the CRDs of Gateway API and KEDA. They accept any spec, and fill in the defaults that
 * Traefik relies on and that a controller has to tolerate. SHARDGATE_CRDS loads the real ones instead.
 */
type Schema = Record<string, unknown>;

const GATEWAY_API = "gateway.networking.k8s.io";

function object(properties: Record<string, Schema> = {}, fallback?: object): Schema {
  return { type: "object", "x-kubernetes-preserve-unknown-fields": true, properties, default: fallback };
}

function listOf(properties: Record<string, Schema>, fallback?: object[]): Schema {
  return { type: "array", items: object(properties), default: fallback };
}

function text(fallback: string): Schema {
  return { type: "string", default: fallback };
}

function reference(group: string, kind: string): Record<string, Schema> {
  return { group: text(group), kind: text(kind) };
}

const anyPath = { type: "PathPrefix", value: "/" };
const httpRoute = {
  parentRefs: listOf(reference(GATEWAY_API, "Gateway")),
  rules: listOf(
    {
      matches: listOf(
        {
          path: object({ type: text(anyPath.type), value: text(anyPath.value) }, anyPath),
          headers: listOf({ type: text("Exact") }),
          queryParams: listOf({ type: text("Exact") }),
        },
        [{ path: anyPath }],
      ),
      filters: listOf({ requestMirror: object({ backendRef: object(reference("", "Service")) }) }),
      backendRefs: listOf({ ...reference("", "Service"), weight: { type: "integer", default: 1 } }),
    },
    [{}],
  ),
};

const gateway = {
  listeners: listOf({
    allowedRoutes: object(
      { namespaces: object({ from: text("Same") }, {}), kinds: listOf({ group: text(GATEWAY_API) }) },
      {},
    ),
    tls: object({ mode: text("Terminate"), certificateRefs: listOf(reference("", "Secret")) }),
  }),
};

export function crd(
  group: string,
  kind: string,
  plural: string,
  versions: string[],
  spec = object(),
): object {
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${plural}.${group}`,
      annotations: { "api-approved.kubernetes.io": "unapproved, a stand-in for tests" },
    },
    spec: {
      group,
      names: { kind, plural },
      scope: kind === "GatewayClass" || kind.startsWith("Cluster") ? "Cluster" : "Namespaced",
      versions: versions.map((name, index) => ({
        name,
        served: true,
        storage: index === 0,
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: "object", properties: { spec, status: object() } } },
      })),
    },
  };
}

export const STAND_IN_CRDS: object[] = [
  crd(GATEWAY_API, "GatewayClass", "gatewayclasses", ["v1"]),
  crd(GATEWAY_API, "Gateway", "gateways", ["v1"], object(gateway)),
  crd(GATEWAY_API, "HTTPRoute", "httproutes", ["v1"], object(httpRoute)),
  crd(GATEWAY_API, "GRPCRoute", "grpcroutes", ["v1"]),
  crd(GATEWAY_API, "TLSRoute", "tlsroutes", ["v1"]),
  crd(GATEWAY_API, "BackendTLSPolicy", "backendtlspolicies", ["v1"]),
  crd(GATEWAY_API, "ReferenceGrant", "referencegrants", ["v1beta1", "v1"]),
  crd("keda.sh", "ScaledObject", "scaledobjects", ["v1alpha1"]),
];
