/** Where a kind of object lives in the Kubernetes API. */
export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
}

function resource(apiVersion: string, kind: string, plural: string): Resource {
  return { apiVersion, kind, plural };
}

export const HTTP_SCALED_OBJECTS = resource("http.keda.sh/v1alpha1", "HTTPScaledObject", "httpscaledobjects");
export const INTERCEPTOR_ROUTES = resource("http.keda.sh/v1beta1", "InterceptorRoute", "interceptorroutes");
export const ROUTE_RESOURCES: readonly Resource[] = [INTERCEPTOR_ROUTES, HTTP_SCALED_OBJECTS];

export const SHARDS = resource("shardgate.dev/v1alpha1", "Shard", "shards");
export const ENVIRONMENTS = resource("shardgate.dev/v1alpha1", "Environment", "environments");
export const TRAFFIC_SPLITS = resource("shardgate.dev/v1alpha1", "TrafficSplit", "trafficsplits");

export const GATEWAYS = resource("gateway.networking.k8s.io/v1", "Gateway", "gateways");
export const HTTP_ROUTES = resource("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes");
export const GRPC_ROUTES = resource("gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes");
export const REFERENCE_GRANTS = resource(
  "gateway.networking.k8s.io/v1beta1",
  "ReferenceGrant",
  "referencegrants",
);
export const SCALED_OBJECTS = resource("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");

export const CONFIG_MAPS = resource("v1", "ConfigMap", "configmaps");
export const EVENTS = resource("v1", "Event", "events");
export const NAMESPACES = resource("v1", "Namespace", "namespaces");
export const SERVICES = resource("v1", "Service", "services");
export const DEPLOYMENTS = resource("apps/v1", "Deployment", "deployments");
export const STATEFUL_SETS = resource("apps/v1", "StatefulSet", "statefulsets");
export const INGRESSES = resource("networking.k8s.io/v1", "Ingress", "ingresses");
export const ADMISSION_POLICY_BINDINGS = resource(
  "admissionregistration.k8s.io/v1",
  "ValidatingAdmissionPolicyBinding",
  "validatingadmissionpolicybindings",
);
export const INGRESS_CLASSES = resource("networking.k8s.io/v1", "IngressClass", "ingressclasses");
export const ENDPOINT_SLICES = resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
export const LEASES = resource("coordination.k8s.io/v1", "Lease", "leases");
export const HPAS = resource("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers");

export function routeResourceOf(kind: string | undefined): Resource {
  return kind === INTERCEPTOR_ROUTES.kind ? INTERCEPTOR_ROUTES : HTTP_SCALED_OBJECTS;
}

/** The API group of an `apiVersion`. It is empty for the core group. */
export function groupOf(apiVersion: string): string {
  return apiVersion.replace(/\/?[^/]*$/, "");
}

/** `plural.group`, as kubectl and RBAC errors name a resource. */
export function qualifiedName({ apiVersion, plural }: Resource): string {
  return apiVersion.includes("/") ? `${plural}.${groupOf(apiVersion)}` : plural;
}
