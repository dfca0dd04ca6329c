import { totalmem } from "node:os";
import type { V1ConfigMap, V1Container, V1EnvVarSource, V1Pod } from "@kubernetes/client-node";
import { hasStatus, type Api } from "../api.ts";
import { API_SERVER_IP } from "../layout.ts";

export type Files = Map<string, Buffer>;

export interface Reference {
  name?: string;
  optional?: boolean;
}

/** Reads what a pod refers to: ConfigMaps, Secrets, its own fields and its ServiceAccount's token. */
export class PodInputs {
  readonly #api: Api;
  readonly #pod: V1Pod;
  readonly #namespace: string;

  constructor(api: Api, pod: V1Pod) {
    this.#api = api;
    this.#pod = pod;
    this.#namespace = `/api/v1/namespaces/${pod.metadata?.namespace}`;
  }

  async data(resource: "configmaps" | "secrets", { name, optional }: Reference): Promise<Files> {
    try {
      const object = await this.#api.request<V1ConfigMap>("GET", `${this.#namespace}/${resource}/${name}`);
      const decode = (entries: Record<string, string> = {}, encoding: BufferEncoding): [string, Buffer][] =>
        Object.entries(entries).map(([key, value]) => [key, Buffer.from(value, encoding)]);
      return new Map([
        ...decode(object.data, resource === "secrets" ? "base64" : "utf8"),
        ...decode(object.binaryData, "base64"),
      ]);
    } catch (error) {
      if (optional && hasStatus(error, 404)) return new Map();
      throw error;
    }
  }

  field({ fieldPath }: V1EnvVarSource["fieldRef"] = { fieldPath: "" }): string {
    const [, path = fieldPath, key] = /^(.*)\['(.*)'\]$/.exec(fieldPath) ?? [];
    const steps = [...path.split("."), ...(key === undefined ? [] : [key])];
    const value = steps.reduce<unknown>((object, step) => Reflect.get(object ?? {}, step), this.#pod);
    return typeof value === "string" ? value : "";
  }

  async token(audience: string | undefined, expirationSeconds: number | undefined): Promise<string> {
    const { metadata, spec } = this.#pod;
    const boundObjectRef = { apiVersion: "v1", kind: "Pod", name: metadata?.name, uid: metadata?.uid };
    const path = `${this.#namespace}/serviceaccounts/${spec?.serviceAccountName}/token`;
    const request = { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } };
    const { status } = await this.#api.request<{ status: { token: string } }>("POST", path, request);
    return status.token;
  }

  async environment({ env = [], envFrom = [], resources }: V1Container): Promise<Record<string, string>> {
    const variables: Record<string, string> = {
      HOSTNAME: this.#pod.metadata?.name ?? "",
      KUBERNETES_SERVICE_HOST: API_SERVER_IP,
      KUBERNETES_SERVICE_PORT: "443",
    };
    for (const { prefix = "", configMapRef, secretRef } of envFrom) {
      const data = await this.data(secretRef ? "secrets" : "configmaps", secretRef ?? configMapRef ?? {});
      for (const [key, value] of data) variables[prefix + key] = value.toString();
    }
    for (const { name, value = "", valueFrom } of env) {
      const resolved = valueFrom ? await this.#valueFrom(valueFrom, resources) : expand(value, variables);
      if (resolved !== undefined) variables[name] = resolved;
    }
    return variables;
  }

  async #valueFrom(
    { fieldRef, resourceFieldRef, configMapKeyRef, secretKeyRef }: V1EnvVarSource,
    resources: V1Container["resources"],
  ): Promise<string | undefined> {
    if (fieldRef) return this.field(fieldRef);
    if (resourceFieldRef?.resource === "limits.memory")
      return String(bytesOf(resources?.limits?.memory) ?? totalmem());
    const reference = secretKeyRef ?? configMapKeyRef;
    if (!reference) return undefined;
    const value = (await this.data(secretKeyRef ? "secrets" : "configmaps", reference)).get(reference.key);
    if (!value && !reference.optional) throw new Error(`${reference.name} has no key ${reference.key}`);
    return value?.toString();
  }
}

/** Converts a quantity to bytes. It is in the API server's canonical form, such as 512Mi or 2G. */
function bytesOf(quantity: string | undefined): number | undefined {
  const [, amount, prefix = "", binary] = /^(.+?)(?:([kKMGT])(i)?)?$/.exec(quantity ?? "") ?? [];
  if (amount === undefined) return undefined;
  return Number(amount) * (binary ? 1024 : 1000) ** " KMGT".indexOf(prefix.toUpperCase() || " ");
}

/** Replaces `$(NAME)` and `$$` as Kubernetes does in commands and variables. */
export function expand(text: string, variables: Record<string, string>): string {
  return text.replaceAll(/\$\$|\$\(([^)]+)\)/g, (match, name?: string) =>
    name === undefined ? "$" : (variables[name] ?? match),
  );
}
