/**
 * Ejects one group of route objects. Traffic is served after each step, and each step can be repeated:
 *
 * 1. Wake the workloads and opt out of scaling, so that nothing takes them to zero once their traffic goes unseen.
 * 2. Wait until every Service has a ready pod.
 * 3. Repoint and disown each HTTPRoute. The controller then finds its name taken, and leaves it alone.
 * 4. Opt out of generated routes. Any earlier, this would have the controller delete them.
 */
import { refusalOf, type HttpRoute } from "../../../shared/api/http-route.ts";
import { PARENT_LABEL, SKIP_ROUTE_ANNOTATION } from "../../../shared/api/names.ts";
import { HTTP_ROUTES, routeResourceOf } from "../../../shared/api/resources.ts";
import { hasStatus, ignoreNotFound } from "../../../shared/kube/error.ts";
import { isChildOf } from "../../../shared/model/writer.ts";
import { monotonic } from "../../../shared/runtime/clock.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { pollUntilDone } from "../cluster/poll.ts";
import { handOverPatch, isAcknowledged } from "./http-route.ts";
import type { Member } from "./plan.ts";
import { describeFailure, wake, wakeAndCheck, type Clients } from "./wake.ts";
import { SKIP_ANNOTATION } from "../../../shared/api/scaling.ts";

/** The time for a scaler's write that was already under way to land, and for the gateway to learn of a new pod. */
const STEADY_MS = 3000;
const POLL_MS = 500;
const MAX_CONFLICTS = 10;

export interface EjectContext extends Clients {
  readonly timeoutMs: number;
  readonly onProgress: (outstanding: string) => void;
}

/** `left` means that the group is served and scaled as before. `incomplete` means that some of its routes have changed. */
export type Outcome =
  { readonly result: "ejected" } | { readonly result: "left" | "incomplete"; readonly problem: string };

export async function ejectGroup(context: EjectContext, members: readonly Member[]): Promise<Outcome> {
  const optedOut: Member[] = [];
  let routesMayHaveChanged = false;
  try {
    for (const member of members) await wake(context, member);
    for (const member of members.filter(({ scaled }) => scaled)) {
      await annotate(context, member, SKIP_ANNOTATION, "true");
      optedOut.push(member);
    }
    await waitUntilSteady(context, members);

    const handedOver: HttpRoute[] = [];
    for (const member of members) {
      for (const route of await listChildren(context, member)) {
        const changedBefore: boolean = routesMayHaveChanged;
        routesMayHaveChanged = true;
        const patched = await handOver(context, member, route).catch((error: unknown) => {
          // Unlike a timeout, a refusal proves that nothing was written.
          if (hasStatus(error, 400, 403, 409, 422)) routesMayHaveChanged = changedBefore;
          throw error;
        });
        if (patched) handedOver.push(patched);
      }
    }
    routesMayHaveChanged = true;
    for (const member of members.filter(({ routed }) => routed))
      await annotate(context, member, SKIP_ROUTE_ANNOTATION, "true");

    await waitForGateways(context, handedOver);
    for (const member of members) await wake(context, member);
    return { result: "ejected" };
  } catch (error) {
    const problem = describeFailure(error);
    if (routesMayHaveChanged) return { result: "incomplete", problem };
    return resumeScaling(context, optedOut, problem);
  }
}

async function resumeScaling(
  context: EjectContext,
  members: readonly Member[],
  problem: string,
): Promise<Outcome> {
  try {
    for (const member of members) await annotate(context, member, SKIP_ANNOTATION, null);
    return { result: "left", problem };
  } catch (error) {
    return {
      result: "incomplete",
      problem: `${problem}; its scaling stays off, because ${messageOf(error)}`,
    };
  }
}

/** The uid keeps the patch from an object that has replaced this one. A resourceVersion would conflict with status updates. */
async function annotate(
  { kube }: Clients,
  { object }: Member,
  key: string,
  value: string | null,
): Promise<void> {
  const { namespace, name, uid } = object.metadata;
  const metadata = { uid, annotations: { [key]: value } };
  await kube.patch(routeResourceOf(object.kind), { metadata: { namespace, name } }, { metadata });
}

async function waitUntilSteady(context: EjectContext, members: readonly Member[]): Promise<void> {
  let steadySince = Infinity;
  const read = async (): Promise<string | undefined> => {
    const waits = await Promise.all(members.map((member) => wakeAndCheck(context, member)));
    const outstanding = waits.find((wait) => wait !== undefined);
    steadySince = outstanding ? Infinity : Math.min(steadySince, monotonic());
    return (
      outstanding ??
      (monotonic() - steadySince < STEADY_MS ? "the app has only just been found ready" : undefined)
    );
  };
  const timeoutMs = context.timeoutMs + STEADY_MS;
  const outstanding = await pollUntilDone(read, { ...context, timeoutMs, intervalMs: POLL_MS });
  if (outstanding) throw new Error(`timed out: ${outstanding}; see "shardgate explain", or raise --timeout`);
}

/** The plan's list may be minutes old by now. */
async function listChildren({ kube }: Clients, { object, httpRoutes, routed }: Member): Promise<HttpRoute[]> {
  if (!routed && httpRoutes.length === 0) return [];
  const { namespace, uid, generation, name } = object.metadata;
  const current = await kube.get<Member["object"]>(routeResourceOf(object.kind), namespace ?? "", name);
  if (current?.metadata.uid !== uid || current?.metadata.generation !== generation)
    throw new Error(`${object.kind} ${name} has changed meanwhile`);
  const scope = { namespace, labelSelector: `${PARENT_LABEL}=${uid}` };
  return (await kube.list<HttpRoute>(HTTP_ROUTES, scope).catch(ignoreNotFound)) ?? [];
}

/** Gives undefined if the route has gone, or is no longer the member's. */
async function handOver(
  { kube }: Clients,
  member: Member,
  listed: HttpRoute,
): Promise<HttpRoute | undefined> {
  let route: HttpRoute | undefined = listed;
  for (let conflicts = 0; route && isChildOf(member.route, route); conflicts++) {
    try {
      return await kube.patch(HTTP_ROUTES, route, handOverPatch(route, member.backends));
    } catch (error) {
      if (!hasStatus(error, 404, 409) || conflicts >= MAX_CONFLICTS) throw error;
      route = await kube.get<HttpRoute>(HTTP_ROUTES, member.route.namespace, listed.metadata.name);
    }
  }
  return undefined;
}

async function waitForGateways(context: EjectContext, routes: readonly HttpRoute[]): Promise<void> {
  const read = async (): Promise<string | undefined> => {
    for (const { metadata } of routes) {
      const route = await context.kube.get<HttpRoute>(HTTP_ROUTES, metadata.namespace ?? "", metadata.name);
      const refusal = route && refusalOf(route);
      if (refusal) throw new Error(`${refusal.message}; the route is yours now, so mend it there`);
      if (route && !isAcknowledged(route)) return `the gateway has not taken up HTTPRoute ${metadata.name}`;
    }
    return undefined;
  };
  const outstanding = await pollUntilDone(read, { ...context, intervalMs: POLL_MS });
  if (outstanding) throw new Error(`timed out: ${outstanding}; keep the route object until it has`);
}
