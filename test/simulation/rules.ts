/** The rules that hold after every step. They read the API server and the interceptors' tables, never a controller. */
import { isDeepStrictEqual } from "node:util";
import { destinationsOf } from "../../services/controller/cache/generated-routes.ts";
import { controllerOf, keyOf, makeKey } from "../../shared/api/meta.ts";
import {
  LAST_FRONT_SERVICE_ANNOTATION,
  ownerOf,
  servesLabel,
  servingShards,
} from "../../shared/api/names.ts";
import * as kinds from "../../shared/api/resources.ts";
import { memberKeys } from "../../shared/model/splits.ts";
import { hostOf } from "./changes.ts";
import { shardsOf } from "./cluster/gateway.ts";
import type { Pod } from "./pods.ts";
import { PERIODS } from "./shards.ts";
import type { Change } from "./stand-ins/api-server.ts";
import type { World } from "./world.ts";

const ONE_WRITER = "one writer";
const SERVED = "a route points at a shard that serves it";
const NO_DELETE_AFTER_ERROR = "nothing is deleted after an error";
const STAYS_ROUTED = "a selected object keeps its route";

export class Rules {
  readonly #world: World;
  /** Namespaces in which someone has broken what the controllers keep. Their traffic is judged only at the end. */
  readonly #excused = new Set<string>();
  /** Hosts that a tenant has taken from an object, or that have had an object which no shard selected. */
  readonly #unsettled = new Set<string>();
  /** `shard host`, for each interceptor that must serve it: it has before, or the traffic was moved there. */
  readonly #expected = new WeakMap<Pod, Set<string>>();
  readonly #routed = new Map<string, string[]>();
  readonly #carriers = new Set<string>();
  readonly #lastWrite = new Map<string, Change>();

  constructor(world: World) {
    this.#world = world;
    world.api.onChange((change) => {
      if (change.by) this.#checkWrite(change);
      else this.#noteEdit(change);
    });
  }

  excuse(namespace: string): void {
    this.#excused.add(namespace);
  }

  isExcused(namespace: string): boolean {
    return this.#excused.has(namespace);
  }

  /** Where a shard no longer selects a namespace, its grant is its only proof that the labels there are its own. */
  hasLostGrant(shard: string, namespace: string): boolean {
    const { api } = this.#world;
    const name = `shardgate-${shard}.${namespace}`;
    return (
      !this.#world.grantOf(shard, namespace) &&
      api
        .changesSince(kinds.REFERENCE_GRANTS, 0)
        .some(({ before, by }) => !by && before.metadata.name === name)
    );
  }

  parentOf(route: any): any {
    const { kind, name, uid } = controllerOf(route)!;
    const parent = this.#world.api.find(`${kind}/${route.metadata.namespace}/${name}`);
    return parent?.metadata.uid === uid ? parent : undefined;
  }

  checkTraffic(): void {
    const world = this.#world;
    for (const object of world.routeObjects())
      if (world.selecting(object).length === 0) this.#unsettle(object);

    const routed = new Map<string, string[]>();
    for (const route of world.gateway.generatedRoutes()) {
      const { namespace } = route.metadata;
      const [host] = route.spec.hostnames;
      if (this.#excused.has(namespace) || this.#unsettled.has(host) || !this.parentOf(route)) continue;
      routed.set(host, [...(routed.get(host) ?? []), ...shardsOf(route)]);
      for (const shard of shardsOf(route)) this.#checkDestination(route, host, shard);
    }
    for (const host of this.#routed.keys()) {
      const judged = !this.#unsettled.has(host) && !this.#excused.has(host.split(".")[1]!);
      if (!judged || routed.has(host)) continue;
      if (world.routeObjects().some((object) => hostOf(object) === host && this.#contestsSplit(object, host)))
        this.#routed.delete(host);
      else world.violate(STAYS_ROUTED, `no HTTPRoute carries ${host} any more`);
    }
    for (const [host, shards] of routed) {
      for (const left of this.#routed.get(host)?.filter((shard) => !shards.includes(shard)) ?? [])
        for (const pod of world.interceptors(left)) this.#expected.get(pod)?.delete(host);
      this.#routed.set(host, shards);
    }
  }

  #checkDestination(route: any, host: string, shard: string): void {
    const world = this.#world;
    const { namespace } = route.metadata;
    const what = `${keyOf(route)} sends ${host} to shard ${shard}`;
    if (!world.grantOf(shard, namespace)) world.violate(SERVED, `${what}, which has no ReferenceGrant`);
    if (!world.routeObjects(namespace).some((object) => servingShards(object).includes(shard)))
      world.violate(SERVED, `${what}, whose label is on no object`);

    if (this.#contestsSplit(this.parentOf(route), host)) return;
    // A route that joins another on its host need not wait for the interceptors, unless that one has its object's name.
    const isNew = !this.#carriers.has(`${route.metadata.uid} ${host}`);
    const joins = isNew && this.#carried(host, route) && !this.#joinsNamesake(route, host);
    this.#carriers.add(`${route.metadata.uid} ${host}`);
    const moved = !joins && this.#routed.get(host)?.includes(shard) === false;
    for (const pod of world.interceptors(shard)) {
      if (!this.#expected.has(pod)) this.#expected.set(pod, new Set());
      const expected = this.#expected.get(pod)!;
      if (pod.serves(host)) expected.add(host);
      else if (!moved && (this.#isDeselectedAtOnce(route, pod) || this.#hasLeftSplit(route, host, pod)))
        expected.delete(host);
      else if (moved || expected.has(host)) world.violate(SERVED, `${what}, where ${pod.name} answers 404`);
    }
  }

  /** An interceptor may learn that its shard no longer selects a new object before it learns of the claim. */
  #isDeselectedAtOnce(route: any, pod: Pod): boolean {
    const world = this.#world;
    const known = world.history.knownUntil(pod);
    if (world.history.throughout(known, keyOf(route)) || ownerOf(route) !== pod.shard) return false;
    const parent = this.parentOf(route);
    const { selects } = world.releases.get(pod.shard)!;
    const namespaces = world.history.since(known, makeKey("Namespace", "", route.metadata.namespace));
    return (
      !world.isSelectedBy(pod.shard, parent) || namespaces.some((each) => each && !selects(parent, each))
    );
  }

  /** A shard whose backends have left a split answers its host until that is idle for a drain period, though the route may still be refused. */
  #hasLeftSplit(route: any, host: string, pod: Pod): boolean {
    const { history, scheduler, traffic } = this.#world;
    const { shard } = pod;
    if (traffic.wasVisitedSince(scheduler.now - PERIODS.drain, pod, host)) return false;
    const members = destinationsOf(route).flatMap(([key, each]) => (each === shard ? key : []));
    const isAccepted = ["split", "rival"]
      .flatMap((name) =>
        history.since(scheduler.now - PERIODS.drain, `TrafficSplit/${route.metadata.namespace}/${name}`),
      )
      .map((split) => (split ? memberKeys(split) : []))
      .some((keys) => keys[0] === keyOf(this.parentOf(route)) && keys.some((key) => members.includes(key)));
    return (
      ownerOf(route) !== shard && members.length > 0 && !isAccepted && !history.isCalmSince(scheduler.now)
    );
  }

  /** An object that is no member of a split, but has its host, may lose the host to it. */
  #contestsSplit(object: any, host: string): boolean {
    const { api } = this.#world;
    const { namespace } = object.metadata;
    return api.list(kinds.TRAFFIC_SPLITS, { namespace }).some(({ status }) => {
      const { backends = [], mirrors = [] } = status?.accepted ?? {};
      const members = [...backends, ...mirrors].map(({ kind, name }) =>
        api.find(`${kind}/${namespace}/${name}`),
      );
      return members[0] && hostOf(members[0]) === host && !members.includes(object);
    });
  }

  #joinsNamesake(route: any, host: string): boolean {
    const { namespace, generation } = route.metadata;
    const named = this.#world.api.get(kinds.HTTP_ROUTES, namespace, controllerOf(route)!.name);
    return generation === 1 && named !== route && named?.spec.hostnames.includes(host);
  }

  #carried(host: string, besides: any): boolean {
    return this.#world.gateway
      .generatedRoutes()
      .some((route) => route !== besides && route.spec.hostnames.includes(host));
  }

  #noteEdit({ now, before }: Change): void {
    if (!kinds.ROUTE_RESOURCES.some(({ kind }) => kind === (now ?? before).kind)) return;
    if (before && (!now || hostOf(now) !== hostOf(before))) this.#unsettle(before);
    // A first route does not wait for the interceptors, which may still be passing through its object's earlier labels.
    if (before && ownerOf(before) === undefined) this.#unsettle(before);
    // An InterceptorRoute takes the place of the HTTPScaledObject of its name.
    const { namespace, name } = (now ?? before).metadata;
    const namesakes = kinds.ROUTE_RESOURCES.map((resource) => this.#world.api.get(resource, namespace, name));
    if (namesakes.every(Boolean) && hostOf(namesakes[0]) !== hostOf(namesakes[1]))
      this.#unsettle(namesakes[1]);
  }

  /** A split's host depends on all its members. */
  #unsettle(object: any): void {
    const { namespace, name } = object.metadata;
    this.#unsettled.add(hostOf(object));
    const wasMember = this.#world.api
      .changesSince(kinds.TRAFFIC_SPLITS, 0)
      .some(
        ({ now }) => now?.metadata.namespace === namespace && JSON.stringify(now.spec).includes(`"${name}"`),
      );
    if (wasMember) this.excuse(namespace);
  }

  #checkWrite(change: Change): void {
    const { now, before, by } = change;
    const { network } = this.#world;
    const object = now ?? before;
    const fail = (rule: string, what: string): void =>
      this.#world.violate(rule, `${by!.pod} ${now ? "wrote" : "deleted"} ${keyOf(object)} ${what}`);
    const reconcile = by!.reconcile && network.logOf(by!.reconcile);
    // The reconciles of front slices share the signal of their leader's term, so they cannot be told apart.
    if (!now && reconcile?.failed && object.kind !== "EndpointSlice")
      fail(NO_DELETE_AFTER_ERROR, "in a reconcile that had met an error");

    if (object.kind === "HTTPRoute") {
      if (!controllerOf(object)) return fail(ONE_WRITER, "which is a team's own");
      const parent = this.parentOf(object);
      const last = this.#lastWrite.get(object.metadata.uid);
      this.#lastWrite.set(object.metadata.uid, change);
      if (!parent || ownerOf(parent) === by!.shard) return;
      // No write can be conditional on another object, so a claim may land between the owner's last look and its write.
      const seen = reconcile?.seen.get(parent.metadata.uid);
      if (!seen || ownerOf(seen) !== by!.shard)
        return fail(ONE_WRITER, `for shard ${ownerOf(parent)}'s object`);
      if (
        last &&
        last.by!.shard === ownerOf(parent) &&
        last.version > Number(parent.metadata.resourceVersion)
      )
        fail(ONE_WRITER, "over its new owner's work");
    } else if (kinds.ROUTE_RESOURCES.some(({ kind }) => kind === object.kind)) {
      if (!now || !isDeepStrictEqual(now.spec, before.spec)) return fail(ONE_WRITER, "against its user");
      const { [servesLabel(by!.shard)]: _, ...drained } = before.metadata.labels;
      // A claim also records the object's front Service.
      const annotations = (version: any) => ({
        ...version.metadata.annotations,
        [LAST_FRONT_SERVICE_ANNOTATION]: "",
      });
      const onlyLabels =
        now.status === before.status && isDeepStrictEqual(annotations(now), annotations(before));
      const mayWrite =
        ownerOf(before) === by!.shard ||
        (onlyLabels && (ownerOf(now) === by!.shard || isDeepStrictEqual(now.metadata.labels, drained)));
      // Its view of the namespace may lag, but a claim is conditional on the object itself.
      const { selects } = this.#world.releases.get(by!.shard) ?? { selects: () => true };
      // A member of an Environment is claimed for that one's labels, of which the shard may know an old version.
      const environments = this.#world.api
        .changesSince(kinds.ENVIRONMENTS, 0)
        .flatMap((each) => each.now ?? []);
      const mayClaim = ["shared", "private"].some((tenancy) =>
        [before, ...environments].some((subject) => selects(subject, { metadata: { labels: { tenancy } } })),
      );
      if (
        ownerOf(now) === by!.shard &&
        ownerOf(before) !== by!.shard &&
        !mayClaim &&
        !servingShards(before).includes(by!.shard)
      )
        fail(ONE_WRITER, "to claim what it does not select");
      if (!mayWrite) fail(ONE_WRITER, `which shard ${ownerOf(before)} owns`);
    } else if (object.kind === "ReferenceGrant" || object.kind === "Shard") {
      const home = object.kind === "Shard" ? `shard-${object.metadata.name}` : object.metadata.namespace;
      if (home !== `shard-${by!.shard}`) fail(ONE_WRITER, "which is another shard's");
    }
  }
}
