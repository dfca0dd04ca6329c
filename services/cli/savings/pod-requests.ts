/** What a pod reserves on its node, by the scheduler's rules. */
import type { V1PodSpec, V1ResourceRequirements } from "@kubernetes/client-node";
import { findSuffix, quantityToScalar } from "@kubernetes/client-node/dist/util.js";
import type { ResourceName } from "./queries.ts";

/** In cores or bytes. Undefined if the spec names no amount, or cannot be read; a custom resource may hold anything. */
export function requestOf(spec: V1PodSpec | undefined, resource: ResourceName): number | undefined {
  try {
    return (
      amountOf(spec?.resources?.requests?.[resource]) ??
      requestOfContainers(spec, resource) ??
      amountOf(spec?.resources?.limits?.[resource])
    );
  } catch {
    return undefined;
  }
}

/** The most that the containers need at one time. An init container runs beside the sidecars that come before it. */
function requestOfContainers(spec: V1PodSpec | undefined, resource: ResourceName): number | undefined {
  const { initContainers = [], containers = [] } = spec ?? {};
  const request = ({ requests, limits }: V1ResourceRequirements = {}): number | undefined =>
    amountOf(requests?.[resource] ?? limits?.[resource]);
  let running = 0;
  let peak: number | undefined;
  for (const container of [...initContainers, ...containers]) {
    const amount = request(container.resources);
    if (amount === undefined) continue;
    peak = Math.max(peak ?? 0, running + amount);
    if (container.restartPolicy === "Always" || containers.includes(container)) running += amount;
  }
  return peak;
}

/** The library refuses a fraction before most suffixes, as in 1.5Gi, so it is asked only what the suffix is worth. */
function amountOf(quantity: string | number | undefined): number | undefined {
  if (quantity === undefined) return undefined;
  const text = String(quantity);
  const suffix = findSuffix(text);
  const amount = Number(text.slice(0, text.length - suffix.length)) * Number(quantityToScalar(`1${suffix}`));
  if (!Number.isFinite(amount) || amount < 0) throw new Error(`${text} is not a quantity`);
  return amount;
}
