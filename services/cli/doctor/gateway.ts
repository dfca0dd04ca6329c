import { namespaceOf, type Condition, type KubeObject } from "../../../shared/api/meta.ts";
import { GATEWAYS } from "../../../shared/api/resources.ts";
import type { ParentRef } from "../../../shared/api/http-route.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import {
  matchesLabels,
  parseLabelSelector,
  type LabelSelectorSpec,
} from "../../../shared/api/label-selector.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { ObjectInNamespace } from "../cluster/objects.ts";
import { some } from "../terminal/text.ts";
import { failed, ok, skipped, type Outcome } from "./check.ts";

interface Gateway extends KubeObject {
  spec: { gatewayClassName: string; listeners?: Listener[] };
  status?: { conditions?: Condition[] };
}

interface Listener {
  name: string;
  port: number;
  protocol: string;
  allowedRoutes?: { namespaces?: { from?: string; selector?: LabelSelectorSpec } };
}

/** `owned` are the shard's route objects, whose namespaces a listener must admit. */
export async function checkGateways(
  cluster: Cluster,
  refs: readonly ParentRef[],
  owned: readonly ObjectInNamespace[],
): Promise<Outcome[]> {
  if (refs.length === 0) return [ok("gateway.parentRefs is empty, so the shard publishes no HTTPRoutes")];
  return Promise.all(refs.map((ref) => checkGateway(cluster, ref, owned)));
}

async function checkGateway(
  cluster: Cluster,
  ref: ParentRef,
  owned: readonly ObjectInNamespace[],
): Promise<Outcome> {
  const { kind = GATEWAYS.kind, namespace, name } = ref;
  if (kind !== GATEWAYS.kind) return skipped(`${kind} ${name} is not a Gateway`);
  if (!namespace) return skipped(`${name} has no namespace, so each tenant needs a Gateway of that name`);

  const subject = `Gateway ${namespace}/${name}`;
  const gateway = await cluster.kube.get<Gateway>(GATEWAYS, namespace, name);
  if (!gateway)
    return failed(
      `there is no ${subject}`,
      "create it (gateway.enabled in the platform chart), or correct gateway.parentRefs",
    );

  for (const type of ["Accepted", "Programmed"]) {
    const condition = findCondition(gateway.status?.conditions, type);
    if (condition?.status === "True") continue;
    return failed(
      `${subject} is not ${type}${condition ? `: ${condition.message || condition.reason}` : ""}`,
      `check that GatewayClass ${gateway.spec.gatewayClassName} exists and that its controller runs`,
    );
  }

  const listeners = (gateway.spec.listeners ?? []).filter(
    (listener) =>
      /^HTTPS?$/.test(listener.protocol) &&
      (ref.sectionName ?? listener.name) === listener.name &&
      (ref.port ?? listener.port) === listener.port,
  );
  if (listeners.length === 0)
    return failed(
      `${subject} has no HTTP or HTTPS listener that fits`,
      "add one, or correct sectionName and port in gateway.parentRefs",
    );
  const shutOut = owned.filter(
    (subject) => !listeners.some((listener) => admits(listener, namespace, subject)),
  );
  if (shutOut.length === 0) return ok(`${subject} is programmed`);
  return failed(
    `${subject} admits no routes from ${some([...new Set(shutOut.map(({ object }) => namespaceOf(object)))])}`,
    "set its listener's allowedRoutes.namespaces to All, or to a selector that takes in those namespaces",
  );
}

function admits(
  { allowedRoutes }: Listener,
  own: string,
  { object, namespaceLabels }: ObjectInNamespace,
): boolean {
  const { from = "Same", selector = {} } = allowedRoutes?.namespaces ?? {};
  if (from !== "Selector") return from === "All" || (from === "Same" && namespaceOf(object) === own);
  const { matchLabels = {}, matchExpressions = [] } = selector as Exclude<LabelSelectorSpec, string>;
  // Unlike a shard's selector, an empty one is allowed here, and takes everything.
  if (!namespaceLabels || Object.keys(matchLabels).length + matchExpressions.length === 0) return true;
  return matchesLabels(parseLabelSelector(selector), namespaceLabels);
}
