/** The last step of a schedule: each object that says `Ready=True` gets a request, which must reach a pod. */
import { keyOf } from "../../shared/api/meta.ts";
import { ownerOf, servingShards } from "../../shared/api/names.ts";
import { CONDITION_WITHIN_MS, READY_IS_TRUE, saysReady } from "./app-rules.ts";
import * as apps from "./apps.ts";
import { hostOf } from "./changes.ts";
import { shardsOf } from "./cluster/gateway.ts";
import type { Visit } from "./cluster/traffic.ts";
import type { Rules } from "./rules.ts";
import { Violation, type World } from "./world.ts";

/** A bad image or port shows only once the request has woken the app. The condition then has its usual time. */
const LIMIT_MS = CONDITION_WITHIN_MS + 20_000;

export async function probe(
  world: World,
  rules: Rules,
  advance: (ms: number) => Promise<void>,
): Promise<void> {
  const { api, scheduler, traffic } = world;
  if (!world.gateway.exists) world.gateway.create();
  // A split's host depends on all its members.
  const judged = ({ metadata: { namespace } }: any): boolean => {
    const objects = world.routeObjects(namespace);
    const routes = world.gateway.generatedRoutes().filter(({ metadata }) => metadata.namespace === namespace);
    const shards = [
      ...objects.flatMap((each) => [ownerOf(each)!, ...servingShards(each)]),
      ...routes.flatMap(shardsOf),
    ];
    return (
      objects.every((each) => apps.hasRunningOwner(world, each)) &&
      !shards.some((shard) => rules.hasLostGrant(shard, namespace))
    );
  };
  const keys = world.routeObjects().filter(saysReady).filter(judged).map(keyOf);
  const visits = new Map<string, Visit>();
  world.trace?.(`== a request for each of ${keys.join()}`);
  for (const key of keys)
    traffic.send(hostOf(api.find(key)), { lastsMs: 1, waitsMs: LIMIT_MS }, (visit) => visits.set(key, visit));

  const isWrong = (key: string): boolean => {
    const visit = visits.get(key);
    return !visit?.reachedApp && saysReady(api.find(visit?.key ?? key));
  };
  for (const deadline = scheduler.now + LIMIT_MS; keys.some(isWrong); await advance(500)) {
    if (scheduler.now > deadline)
      throw new Violation(
        READY_IS_TRUE,
        `${keys.find(isWrong)} says Ready=True, but a request was not served`,
      );
  }
}
