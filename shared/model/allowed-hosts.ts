import { ANY_HOST, hostCovers } from "../api/host.ts";
import { diagnosis, type Diagnosis } from "../api/meta.ts";
import { NAMESPACE_PLACEHOLDER, type AllowedHost } from "../config/selection.ts";

/** Reports the first host that a namespace may not use. An empty list allows any host. */
export function checkHosts(
  allowed: readonly AllowedHost[],
  namespace: string,
  hosts: Iterable<string>,
): Diagnosis | undefined {
  if (allowed.length === 0) return undefined;
  const patterns = allowed
    .filter(({ namespaces }) => namespaces?.includes(namespace) ?? true)
    .map(({ host }) => host.replaceAll(NAMESPACE_PLACEHOLDER, namespace));

  for (const host of hosts) {
    if (patterns.some((pattern) => hostCovers(pattern, host))) continue;
    const fault =
      host === ANY_HOST ? "a rule without hosts would take every host" : `host ${host} is not allowed`;
    const remedy = patterns.length > 0 ? `use hosts within ${patterns.join(", ")}, or ask` : "ask";
    return diagnosis(
      "HostNotAllowed",
      `${fault} in namespace ${namespace}`,
      `${remedy} the platform team to extend the shard's allowedHosts`,
    );
  }
  return undefined;
}
