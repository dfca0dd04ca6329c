import { expect, test } from "@jest/globals";
import { planFront } from "../../../services/controller/reconcilers/front-service/plan.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { routeResource } from "../../support/objects.ts";

const pod = (address: string, ready = true) => ({ address, ready, adminPort: 9090, terminating: !ready });
const IDLE = { conditions: [{ type: "Idle", status: "True", lastTransitionTime: "noon" }] };

function slice(listed: string[], fields: object = {}): any {
  const endpoints = listed.map((address) => ({
    addresses: [address],
    conditions: { ready: true, serving: true, terminating: false },
  }));
  const object = { metadata: { name: "ours" }, endpoints, ports: [{ name: "", port: 20_000 }] };
  return {
    object,
    service: "shop",
    portName: "",
    port: 20_000,
    listed,
    hasReadyPod: false,
    serviceHasPods: false,
    ...fields,
  };
}

/** The slice writes for an object that fronts its own Service. Interceptor `a` is ready and listens. */
function writes({
  status,
  annotations = { "shardgate.dev/front-service": "shop" },
  ...fields
}: any): string[] {
  const resource = { ...routeResource("shop", { annotations }), status };
  const observed = {
    shard: "blue",
    resource,
    route: parseRoute(resource).route,
    owned: true,
    wanted: { port: { port: 8080 } },
    own: [],
    successors: [],
    abandoned: [],
    willWake: true,
    interceptors: [pod("a")],
    listening: new Map([["a", new Set([20_000])]]),
    ...fields,
  };
  return planFront(observed, []).actions.flatMap((action: any) => {
    if (action.type === "status") return action.status.conditions.Fronted?.reason ?? [];
    const { endpoints, metadata } = action.patch ?? action.object;
    const details =
      action.type === "delete"
        ? [metadata.name, action.precondition?.type].filter(Boolean)
        : [
            ...(endpoints ?? []).map(({ addresses }: any) => addresses[0]),
            ...Object.values(metadata?.annotations ?? {}),
          ];
    return [action.type, ...details].join(" ");
  });
}

const AWAKE = { hasReadyPod: true, serviceHasPods: true };
const DROPPED = { annotations: { "internal.shardgate.dev/last-front-service": "shop" }, wanted: undefined };
const STALE = slice(["x"], { object: { metadata: { name: "theirs" } } });

test.each([
  ["a new slice lists nobody", { newPort: 20_000 }, ["create"]],
  [
    "an interceptor is listed once it listens",
    { own: [slice([])], interceptors: [pod("a"), pod("b")] },
    ["patch a"],
  ],
  ["a listed one is not asked again", { own: [slice(["a"])], listening: new Map() }, []],
  [
    "a long wait for that is reported",
    { own: [slice([])], listening: new Map(), waitedMs: 10_000 },
    ["FrontServicePending"],
  ],
  [
    "one that stops is replaced",
    { own: [slice(["b"])], interceptors: [pod("a"), pod("b", false)] },
    ["patch a"],
  ],
  ["but stays if it is the last", { own: [slice(["b"])], interceptors: [pod("b", false)] }, []],
  ["a ready pod unlists them", { own: [slice(["a"], AWAKE)] }, ["patch"]],
  [
    "Idle lists them beside it, and is acknowledged",
    { own: [slice([], AWAKE)], status: IDLE },
    ["patch a noon"],
  ],
  ["without the annotation the slice waits for a pod", { ...DROPPED, own: [slice(["a"])] }, []],
  ["and then goes", { ...DROPPED, own: [slice(["a"], AWAKE)] }, ["delete ours"]],
  ["or at once if no pod will come", { ...DROPPED, own: [slice(["a"])], willWake: false }, ["delete ours"]],
  [
    "a record that was dropped too comes back",
    { annotations: {}, wanted: undefined, own: [slice(["a"])] },
    ["patch shop"],
  ],
  [
    "an invalid spec removes nothing",
    { route: undefined, wanted: undefined, own: [slice(["a"])], willWake: false },
    [],
  ],
  ["a former owner keeps its slice up to date", { owned: false, own: [slice(["b"])] }, ["patch a"]],
  [
    "until the new owner's serves",
    { owned: false, own: [slice(["a"])], successors: [STALE] },
    ["delete ours HasSuccessor"],
  ],
  [
    "which an empty one does not, if the app is idle and its pod about to stop",
    { owned: false, status: IDLE, own: [slice(["a"])], successors: [slice([], { hasReadyPod: true })] },
    ["patch noon"],
  ],
  ["a dead shard's slice stays until ours serves", { own: [slice([])], abandoned: [STALE] }, ["patch a"]],
  ["and is deleted then", { own: [slice(["a"])], abandoned: [STALE] }, ["delete theirs OwnsParent"]],
  [
    "a renamed port's slice stays until the new one serves",
    { wanted: { port: { name: "web" } }, own: [slice(["a"])], newPort: 20_001 },
    ["create"],
  ],
])("%s", (_name, observed, expected) => expect(writes(observed)).toEqual(expected));
