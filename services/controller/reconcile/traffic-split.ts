/** Keeps a TrafficSplit's status, which is what routes and interceptors follow. */
import { isDeepStrictEqual } from "node:util";
import { namespaceOf, splitKey, type Key } from "../../../shared/api/meta.ts";
import { isAnnotated, ownerOf, SKIP_ROUTE_ANNOTATION, SPLIT_ANNOTATION } from "../../../shared/api/names.ts";
import { TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { AcceptedSplit, TrafficSplit } from "../../../shared/api/traffic-split.ts";
import { findCondition, updateConditions, type DesiredCondition } from "../../../shared/kube/conditions.ts";
import { keepsMirrorPercent } from "../../../shared/model/http-route-schema.ts";
import type { Outcome } from "../queue/runner.ts";
import { canLeadSplit, memberKeys, splitId } from "../../../shared/model/splits.ts";
import { hasGateway, type Cluster } from "../cluster.ts";
import type { Pass } from "./pass.ts";
import { existingMembers, judgeSplit } from "./split-verdict.ts";

export async function reconcileSplit({ cluster, kube, recordEvent, now }: Pass, key: Key): Promise<Outcome> {
  const { view, splits } = cluster;
  const split = splits.store.get(key);
  if (!split || !view.trusts(namespaceOf(split))) return {};

  // The owner of the first owned member writes. With none, all shards would say the same, so any may.
  const { objects } = view.stores;
  const members = [objects.get(memberKeys(split)[0] ?? ""), ...existingMembers(split, objects)];
  const lead = members.find((member) => member && cluster.peers.get(ownerOf(member)));
  const verdict = judgeSplit(split, objects, splits);
  if (lead ? !view.owns(lead) : !verdict.problem) return {};

  const before = split.status ?? {};
  const accepted = verdict.problem
    ? verdict.revoke
      ? undefined
      : before.accepted
    : { ...verdict.members, mirrorBy: mirrorBy(cluster) };
  const next: TrafficSplit = { ...split, status: { ...before, accepted } };
  const published = accepted && isPublished(cluster, next) ? splitId(next) : undefined;
  const ready: DesiredCondition = verdict.problem
    ? { status: "False", ...verdict.problem }
    : progress(cluster, next, published);

  const conditions = updateConditions(before.conditions, { Ready: ready }, split.metadata.generation, now());
  if (!conditions && published === before.published && isDeepStrictEqual(accepted, before.accepted))
    return {};
  const status = {
    conditions,
    accepted: accepted ?? null,
    published: published ?? null,
    summary: accepted ? summaryOf(accepted) : null,
  };
  await kube.patch(TRAFFIC_SPLITS, split, { status }, { subresource: "status" });
  if (verdict.problem && ready.reason !== findCondition(before.conditions, "Ready")?.reason) {
    await recordEvent(split, "Warning", ready);
  }
  return {};
}

/** Where the HTTPRoute CRD drops a mirror's `percent`, the gateway would copy every request. */
function mirrorBy({ config, routeSchema }: Cluster): AcceptedSplit["mirrorBy"] {
  return keepsMirrorPercent(routeSchema.current) ? config.gateway.mirror : "interceptor";
}

/** It stays so for as long as the first backend is served, or the members would bring their own routes back at every hiccup. */
function isPublished({ view, routes, config }: Cluster, split: TrafficSplit): boolean {
  const id = splitId(split);
  const head: RouteResource | undefined = view.stores.objects.get(memberKeys(split)[0] ?? "");
  if (!head || !canLeadSplit(head)) return false;
  if (split.status?.published === id) return true;
  if (!view.owns(head)) return false;
  if (!hasGateway(config) || isAnnotated(head, SKIP_ROUTE_ANNOTATION)) return true;
  const children = routes.childrenOf(head);
  return (
    children.length > 0 && children.every(({ metadata }) => metadata.annotations?.[SPLIT_ANNOTATION] === id)
  );
}

function progress(
  { splits, view, config }: Cluster,
  resource: TrafficSplit,
  published: string | undefined,
): DesiredCondition {
  const split = splits.resolve(resource);
  const servedHere = (key: Key): boolean => !hasGateway(config) && view.served(key) !== undefined;
  const waiting = [...(split?.backends ?? []), ...(split?.mirrors ?? [])]
    .filter(({ key, shard }) => !shard?.ready && !servedHere(key))
    .map(({ key }) => splitKey(key).name);
  if (!split || !published) {
    const message =
      "the first backend's HTTPRoute does not carry the split yet; if this lasts, see that object's Ready condition";
    return { status: "False", reason: "Pending", message };
  }
  if (waiting.length > 0) {
    const message = `no shard takes traffic for ${waiting.join(", ")} yet; if this lasts, check that a ready shard owns it and allows the first backend's hosts`;
    return { status: "False", reason: "Pending", message };
  }
  return { status: "True", reason: "Published", message: "traffic follows this split" };
}

function summaryOf({ backends, mirrors }: AcceptedSplit): string {
  return [
    ...backends.map(({ name, weight }) => `${name}=${weight}`),
    ...mirrors.map(({ name, percent }) => `${name}~${percent}%`),
  ].join(" ");
}
