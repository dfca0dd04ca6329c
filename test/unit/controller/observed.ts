/** Builds what the route reconciler would observe, for tests of its plans. */
import { withAppliedNote } from "../../../services/controller/compare.ts";
import { desiredNamespaceGrant } from "../../../services/controller/reconcilers/grant/plan.ts";
import { forwardingOf } from "../../../services/controller/reconcilers/route/http-routes/forwarding.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { ownerOf, servingShards } from "../../../shared/api/names.ts";
import { REFERENCE_GRANTS } from "../../../shared/api/resources.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import { assign } from "../../../shared/ownership/assign.ts";
import { handoverOf } from "../../../shared/ownership/handover.ts";
import { ownedBy, peer, routeResource } from "../../support/objects.ts";

export const config = parseConfig("{selector: {all: true}, gateway: {parentRefs: [{name: shared}]}}", "blue");
export const blue = peer("blue");
export const green = peer("green", { priority: -1 });

export function grant(fields: object = {}): any {
  const cached = [withAppliedNote(desiredNamespaceGrant(REFERENCE_GRANTS, blue, "store"))];
  return { resource: REFERENCE_GRANTS, self: blue, namespace: "store", cached, inUse: true, ...fields };
}

/** By default, shard `blue` owns a valid object that has no children yet. */
export function observed({
  labels = ownedBy("blue"),
  metadata,
  status,
  peers = [blue, green],
  seconds = 1,
  facts: moreFacts,
  spec,
  ...rest
}: any = {}): any {
  const resource = { ...routeResource("shop", { labels, ...metadata }), status };
  const route = parseRoute(resource).route!;
  const facts = {
    shard: "blue",
    resource,
    namespaceLabels: {},
    peers,
    subject: resource,
    assignment: assign(resource, {}, peers),
    selected: true,
    owned: ownerOf(resource) === "blue",
    serving: ownerOf(resource) === "blue" || servingShards(resource).includes("blue"),
    routeWriters: [],
    reportedStuck: false,
    winnerMayBeDead: false,
    ...moreFacts,
  };
  const neverServed = ownerOf(resource) === undefined;
  return {
    config,
    self: blue,
    facts,
    handover: handoverOf(facts, seconds * 1000, config.handover),
    keepsChildren: facts.owned || neverServed,
    precondition: { type: "OwnsParent", parent: resource, neverServed },
    grant: grant(),
    httpRoutes: [],
    silences: [],
    route,
    interceptors: [],
    spec:
      spec === null
        ? undefined
        : {
            route,
            forwarding: forwardingOf(blue, undefined),
            needs: { requestTimeoutMs: Infinity, http2: false },
            won: route.matches,
            lostUnpublished: [],
            standby: [],
            directRoutes: [],
            poolService: route.target.service,
            service: { spec: { ports: [{ port: 8080 }] } },
            autoscalersSynced: true,
            ...spec,
          },
    ...rest,
  };
}

/** One line for each action of a plan. */
export function outline({ actions }: { actions: readonly any[] }): string[] {
  return actions.map((action) => {
    if (action.type === "event") return `event ${action.event.reason}`;
    if (action.type === "checkWorkload") return `check ${action.workload.name}`;
    if (action.type !== "status")
      return `${action.type} ${action.resource.kind} ${action.object.metadata.name}`;
    const conditions = Object.entries<any>(action.status.conditions).filter(([, condition]) => condition);
    return ["status", ...conditions.map(([type, { reason }]) => `${type}=${reason}`)].join(" ");
  });
}
