/** The schemas that the API server publishes. Every user may read them, unlike the CRDs that they come from. */
import { isMap } from "../api/json.ts";
import type { Resource } from "../api/resources.ts";
import { groupPath, type KubeClient } from "./client.ts";
import { ignoreNotFound } from "./error.ts";

export interface Schema {
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: unknown;
  readonly items?: Schema;
  readonly maxItems?: number;
  readonly "x-kubernetes-preserve-unknown-fields"?: boolean;
  readonly "x-kubernetes-group-version-kind"?: readonly { readonly kind: string }[];
}

type Kube = Pick<KubeClient, "call">;

interface OpenApiDocument {
  readonly paths?: Record<string, { serverRelativeURL: string }>;
  readonly components?: { schemas?: Record<string, Schema> };
}

const OPENAPI = "/openapi/v3";

/** Gives a short text that changes when a schema of the resource's API group does, or undefined if the group is not served. */
export async function readSchemaVersion(
  kube: Kube,
  { apiVersion }: Resource,
  signal?: AbortSignal,
): Promise<string | undefined> {
  const { paths } = await kube.call<OpenApiDocument>({ method: "GET", path: OPENAPI, signal });
  return paths?.[groupPath(apiVersion).slice(1)]?.serverRelativeURL;
}

/** Gives the schema of a custom resource's `spec`, or undefined if the resource is not served. */
export async function readSpecSchema(
  kube: Kube,
  { apiVersion, kind }: Resource,
  signal?: AbortSignal,
): Promise<Schema | undefined> {
  const path = OPENAPI + groupPath(apiVersion);
  const document = await kube.call<OpenApiDocument>({ method: "GET", path, signal }).catch(ignoreNotFound);
  return Object.values(document?.components?.schemas ?? {}).find((schema) =>
    schema["x-kubernetes-group-version-kind"]?.some((each) => each.kind === kind),
  )?.properties?.spec;
}

/** Gives the value without the fields that the API server would prune. `onPruned` gets the path of each. */
export function prune<T>(schema: Schema | undefined, value: T, onPruned?: (path: string[]) => void): T {
  const visit = (node: Schema | undefined, part: unknown, path: string[]): unknown => {
    if (!node) return part;
    if (Array.isArray(part)) return part.map((item) => visit(node.items, item, path));
    if (!isMap(part)) return part;
    const { properties = {}, additionalProperties } = node;
    const keepsUnknown = Boolean(additionalProperties) || node["x-kubernetes-preserve-unknown-fields"];
    const kept = Object.entries(part).flatMap(([key, inner]) => {
      if (Object.hasOwn(properties, key)) return [[key, visit(properties[key], inner, [...path, key])]];
      if (keepsUnknown || inner === undefined) return [[key, inner]];
      onPruned?.([...path, key]);
      return [];
    });
    return Object.fromEntries(kept);
  };
  return visit(schema, value, []) as T;
}
