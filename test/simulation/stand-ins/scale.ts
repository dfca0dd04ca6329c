/** The API server's `/scale` subresource of Deployments, and the discovery document that lists it. */
import { DEPLOYMENTS } from "../../../shared/api/resources.ts";
import { KubeError } from "../../../shared/kube/error.ts";
import type { ApiServer, Author } from "./api-server.ts";

export interface RawRequest {
  readonly method: string;
  readonly path: string;
  readonly contentType?: string;
  readonly body?: any;
  readonly signal?: AbortSignal;
}

const SCALE_PATH = /^\/apis\/apps\/v1\/namespaces\/([^/]+)\/deployments\/([^/]+)\/scale$/;
const DISCOVERY = {
  resources: [
    { name: "deployments", kind: "Deployment", namespaced: true },
    { name: "deployments/scale", kind: "Scale", namespaced: true },
  ],
};

/** Any path but a `/scale` gets the discovery document, in which a reader of OpenAPI finds no schema. */
export function serveRaw(
  api: ApiServer,
  { method, path, contentType, body }: RawRequest,
  by: Author,
): object {
  const [, namespace, name] = SCALE_PATH.exec(path) ?? [];
  if (!namespace || !name) return DISCOVERY;
  const deployment = api.get(DEPLOYMENTS, namespace, name);
  if (!deployment) throw new KubeError(404, "NotFound", `deployments.apps "${name}" not found`, { name });
  if (method === "GET") return scaleOf(deployment);

  const patch = contentType === "application/json-patch+json" ? applyOps(scaleOf(deployment), body) : body;
  const metadata = { namespace, name, resourceVersion: patch.metadata?.resourceVersion };
  return scaleOf(api.patch({ kind: "Deployment", metadata }, { spec: patch.spec }, { by }));
}

function scaleOf({ metadata: { namespace, name, resourceVersion }, spec, status }: any): any {
  return {
    metadata: { namespace, name, resourceVersion },
    spec: spec.replicas > 0 ? { replicas: spec.replicas } : {},
    status: { replicas: status?.replicas ?? 0, selector: `app=${name}` },
  };
}

/** The two JSON Patch operations of a wake-up. */
function applyOps(scale: any, ops: readonly { op: string; path: string; value: unknown }[]): object {
  for (const { op, path, value } of ops) {
    if (op === "add" && path === "/spec/replicas") scale.spec.replicas = value;
    else if (op !== "test" || path !== "/spec") throw new Error(`${op} ${path} is not modelled`);
    else if (JSON.stringify(scale.spec) !== JSON.stringify(value))
      throw new KubeError(422, "Invalid", "the server rejected our request due to an error in our request");
  }
  return scale;
}
