import { ownerOf } from "../../../shared/api/names.ts";
import { routeResourceOf } from "../../../shared/api/resources.ts";
import type { RouteResource } from "../../../shared/api/route-resource.ts";
import type { KubeApi } from "../../../shared/kube/client.ts";
import { type Logger, messageOf } from "../../../shared/runtime/log.ts";
import { backoff, pause } from "../../../shared/runtime/clock.ts";
import type { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import type { ServedRoute } from "../../../shared/model/served-route.ts";
import type { App } from "../app.ts";
import type { Apps } from "../apps.ts";
import type { Actuator } from "./actuator.ts";
import type { Change } from "./decide.ts";
import type { Turns } from "./turns.ts";

/** With their back-off, about a minute. */
const ATTEMPTS = 12;
const RELEASED: Change = { replicas: 1, reason: "Released", cause: "no route object is left to wake it" };

export interface ReleaseParts {
  readonly apps: Apps;
  readonly autoscalers: Autoscalers;
  readonly actuator: Actuator;
  readonly turns: Turns;
  readonly kube: Pick<KubeApi, "get">;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Gives a sleeping workload one replica after its last route object was deleted or released. Any replica does it. */
export async function wakeIfStranded(app: App, parts: ReleaseParts): Promise<void> {
  const { writer, workload, members } = app.situation;
  const member = members.find(({ route }) => "route" in writer && route === writer.route);
  if (!workload || !member?.owned || member.route.scaling.pause) return;

  const { apps, autoscalers, turns, log, signal } = parts;
  const { key } = member.route;
  for (let attempt = 1; attempt <= ATTEMPTS && !apps.has(app.key); attempt++) {
    try {
      // On its way out a generated ScaledObject restores the workload's first count, which may well be zero.
      const kedaIsDone = autoscalers.of(app.key).scaledObjects.length === 0;
      if (kedaIsDone && (await turns.take(app.namespace, () => wakeOnce(app, member, parts)))) return;
    } catch (error) {
      log.warn({ key }, `cannot tell whether the workload is stranded: ${messageOf(error)}`);
    }
    if (signal.aborted) return;
    await pause(backoff(attempt, 100, 15_000), signal);
  }
}

/** Gives false if it should be tried again. */
async function wakeOnce(
  app: App,
  { route }: ServedRoute,
  { apps, actuator, kube }: ReleaseParts,
): Promise<boolean> {
  // An object also goes out of sight when another shard has taken it, or when it names another workload.
  const object = await kube.get<RouteResource>(routeResourceOf(route.kind), route.namespace, route.name);
  if (object && ownerOf(object) !== undefined) return true;
  if (!(await actuator.read(app))) return app.replicas.problem !== undefined;
  return app.replicas.scale?.replicas !== 0 || apps.has(app.key) || actuator.apply(app, 0, RELEASED);
}
