import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import { SHARDS } from "../../shared/api/resources.ts";
import type { Shard } from "../../shared/api/shard.ts";
import { ROOT } from "../../tools/sandbox/layout.ts";
import type { Sandbox } from "./sandbox.ts";

interface CliUsers {
  /** A name for the roles and bindings that no other test file uses. */
  name: string;
  namespace: string;
  tenantRole: "view" | "edit";
  /** Shards that the test will create later. */
  moreShards?: string[];
}

/** Binds a ClusterRole to a ServiceAccount of `namespace`, within one namespace or else in all. */
export function binding(
  { name, namespace }: Pick<CliUsers, "name" | "namespace">,
  account: string,
  role: string,
  within?: string,
) {
  return {
    apiVersion: "rbac.authorization.k8s.io/v1",
    kind: within ? "RoleBinding" : "ClusterRoleBinding",
    metadata: { name, namespace: within },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: role },
    subjects: [{ kind: "ServiceAccount", namespace, name: account }],
  };
}

/**
 * Writes a kubeconfig and gives its path. Its current context has the documented operator's roles, and its context `tenant`
 * has `tenantRole` in the one namespace.
 */
export async function createCliUsers(sb: Sandbox, users: CliUsers): Promise<string> {
  const { name, namespace, tenantRole, moreShards = [] } = users;
  const documents = parseAllDocuments(readFileSync(join(ROOT, "deploy/operator-role.yaml"), "utf8"));
  const [role, reports] = documents.map((document) => document.toJS());
  const shards = await sb.kube.list<Shard>(SHARDS, { namespace: SYSTEM_NAMESPACE });
  const named = role.rules.at(-1);
  named.resourceNames = [...shards.map(({ metadata }) => metadata.name), ...moreShards].flatMap((shard) =>
    named.resourceNames.map((text: string) => text.replace("shop", shard)),
  );
  const homes = new Set(shards.map(({ spec }) => spec.proxy.namespace));
  await sb.apply(
    { ...role, metadata: { name } },
    { ...reports, metadata: { name: `${name}-reports` } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name: "operator" } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { namespace, name: "tenant" } },
    binding(users, "operator", name),
    ...[...homes].map((home) => binding(users, "operator", `${name}-reports`, home)),
    binding(users, "tenant", tenantRole, namespace),
  );

  const config = parse(readFileSync(sb.kubeconfig, "utf8"));
  for (const user of ["operator", "tenant"]) {
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${user}/token`;
    const { status } = await sb.kube.call<any>({ method: "POST", path, body: { spec: {} } });
    config.users.push({ name: user, user: { token: status.token } });
    config.contexts.push({ name: user, context: { cluster: config.clusters[0].name, user, namespace } });
  }
  const path = sb.layout.state(`${name}.kubeconfig`);
  writeFileSync(path, JSON.stringify({ ...config, "current-context": "operator" }));
  return path;
}
