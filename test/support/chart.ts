import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { ROOT } from "../../tools/sandbox/layout.ts";
import { run } from "../../tools/sandbox/shell.ts";

export interface RenderOptions {
  chart?: "shard" | "platform";
  release?: string;
  namespace?: string;
  args?: string[];
}

/** `helm template`. Values are an object, or the text of a values file. */
export function template(values: object | string, options: RenderOptions = {}): Promise<string> {
  const { chart = "shard", release = "blue", namespace = "home", args = [] } = options;
  const input = typeof values === "string" ? values : JSON.stringify(values);
  return run(
    "helm",
    ["template", release, join(ROOT, "charts", chart), `--namespace=${namespace}`, "--values=-", ...args],
    input,
  );
}

export async function render(values: object | string, options?: RenderOptions): Promise<any[]> {
  return parseAllDocuments(await template(values, options)).flatMap((document) => document.toJS() ?? []);
}

/** One verb on one resource, as a role gives it to a component. */
export interface Grant {
  component: string;
  /** Empty for a ClusterRole. */
  namespace: string;
  group: string;
  resource: string;
  verb: string;
}

export function grantsOf(objects: any[]): Grant[] {
  const grants: Grant[] = [];
  for (const { metadata, rules } of objects.filter(({ kind }) => kind === "Role" || kind === "ClusterRole")) {
    const {
      namespace = "",
      labels: { "app.kubernetes.io/component": component },
    } = metadata;
    for (const { apiGroups, resources, verbs } of rules) {
      for (const group of apiGroups) {
        for (const resource of resources) {
          for (const verb of verbs) grants.push({ component, namespace, group, resource, verb });
        }
      }
    }
  }
  return grants;
}
