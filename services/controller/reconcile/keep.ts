import type { HttpRoute } from "../../../shared/api/http-route.ts";
import type { Problem } from "../../../shared/api/meta.ts";
import { servesLabel, servingShards, SPLIT_READY_ANNOTATION } from "../../../shared/api/names.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import type { DesiredCondition } from "../../../shared/kube/conditions.ts";
import type { Outcome } from "../queue/runner.ts";
import { readyMark } from "../../../shared/model/splits.ts";
import { ChildError } from "../children/apply.ts";
import { hasGateway } from "../cluster.ts";
import { HANDOVER_STUCK, reports } from "../ownership/next-step.ts";
import { confirmRecord, ensureRecord } from "./namespace.ts";
import type { Parent } from "./parent.ts";
import type { Pass } from "./pass.ts";
import { getsRoutes, publish, withdraw } from "./publish.ts";
import { findConflict, findGatewayRefusal, findServiceProblem, targetFields } from "./readiness.ts";
import { keepScaledObject } from "./scaled-object.ts";

/** The gateway learns of a ReferenceGrant and of a route by separate watches, so the grant gets a head start. */
const GRANT_HEAD_START_MS = 500;
const INTERCEPTOR_RECHECK_MS = 250;

interface Routing {
  readonly routes?: readonly HttpRoute[];
  readonly problem?: Problem | undefined;
  /** The interceptors do not all know the object yet, so its traffic still goes where it went. */
  readonly waiting?: boolean;
  /** No event will tell when the problem is gone. */
  readonly retry?: boolean;
}

/** The owner's work: children and status. `ownedForMs` is how long ago the object's situation last changed. */
export async function keep(
  pass: Pass,
  parent: Parent,
  step: { trouble?: Problem | undefined; requeueAfterMs?: number },
  ownedForMs: number,
): Promise<Outcome> {
  const { cluster, self } = pass;
  if (!servingShards(parent.resource).includes(self.name)) {
    await parent.setMetadata({ labels: { [servesLabel(self.name)]: "true" } });
  }
  const { route, problem: specProblem } = cluster.view.read(parent.resource);
  const routing = await routeTraffic(pass, parent, ownedForMs).catch((error: unknown): Routing => {
    if (error instanceof ChildError) return { problem: error.problem, retry: true };
    throw error;
  });
  const scalingProblem = await keepScaledObject(pass, parent);

  const known = specProblem ?? routing.problem ?? (route && findKnownProblem(pass, route));
  const workloadProblem = route && !known ? await findWorkloadProblem(pass, route) : undefined;
  const problem = known ?? workloadProblem ?? scalingProblem ?? findGatewayRefusal(routing.routes ?? []);

  const others = servingShards(parent.resource).filter((shard) => shard !== self.name);
  const arrived = routing.routes !== undefined;
  const stuckInMs =
    others.length > 0 && !arrived ? cluster.config.handover.failoverAfter - ownedForMs : Infinity;
  const stuck = stuckHandover(self.name, others, routing.waiting);
  const isStuck = stuckInMs <= 0 || (stuckInMs !== Infinity && reports(parent.resource, stuck));
  const trouble = step.trouble ?? (isStuck ? stuck : undefined);
  await parent.setStatus(
    {
      ...(routing.waiting && !problem ? {} : { Ready: readiness(self.name, problem) }),
      Assigned: trouble && { status: "False", ...trouble },
    },
    route && targetFields(route),
  );
  if (arrived) await forgetUninstalled(pass, parent, others);

  const recheck = routing.waiting
    ? Math.max(INTERCEPTOR_RECHECK_MS, Math.min(ownedForMs / 4, 2000))
    : Infinity;
  return {
    requeueAfterMs: Math.min(step.requeueAfterMs ?? Infinity, stuckInMs > 0 ? stuckInMs : Infinity, recheck),
    failed: routing.retry === true || (workloadProblem ?? scalingProblem) !== undefined,
  };
}

async function routeTraffic(pass: Pass, parent: Parent, ownedForMs: number): Promise<Routing> {
  const { cluster, self } = pass;
  const { route, problem } = cluster.view.read(parent.resource);
  if (problem?.reason === "HostNotAllowed") {
    await withdraw(pass, parent);
    return { routes: [] };
  }
  // A faulty edit leaves the children as they are.
  if (problem || !route) return {};

  const recordWritten = await ensureRecord(pass, route.namespace);
  const split = hasGateway(cluster.config) ? cluster.splits.of(parent.key) : undefined;
  const routed = split !== undefined || getsRoutes(cluster, parent.resource);
  if (routed && !cluster.routes.anySendHere(route.namespace)) await confirmRecord(pass, route.namespace);
  const canTakeTraffic = async (): Promise<boolean> =>
    !recordWritten && ownedForMs >= GRANT_HEAD_START_MS && (await interceptorsKnow(pass, route, split?.id));

  const mark = split && readyMark(self.name, split.id);
  if (parent.resource.metadata.annotations?.[SPLIT_READY_ANNOTATION] !== mark) {
    if (mark && !(await canTakeTraffic())) return { waiting: true };
    await parent.setMetadata({ annotations: { [SPLIT_READY_ANNOTATION]: mark ?? null } });
  }
  const routes = await publish(pass, parent, canTakeTraffic);
  return routes ? { routes } : { waiting: true };
}

async function interceptorsKnow(pass: Pass, route: RouteObject, split: string | undefined): Promise<boolean> {
  const answers = (await pass.askInterceptors(route.key)).filter(({ ready }) => ready);
  return (
    answers.length > 0 &&
    answers.every(
      ({ report }) =>
        typeof report === "object" &&
        report.uid === route.uid &&
        report.generation >= route.generation &&
        (split === undefined || report.split === split),
    )
  );
}

function findKnownProblem({ cluster }: Pass, route: RouteObject): Problem | undefined {
  return (
    findConflict(cluster.matches, route) ??
    route.scaling.problem ??
    findServiceProblem(cluster.services, route)
  );
}

async function findWorkloadProblem(
  pass: Pass,
  { namespace, scaling }: RouteObject,
): Promise<Problem | undefined> {
  return scaling.workload && !scaling.optOut
    ? pass.checkWorkload({ ...scaling.workload, namespace })
    : undefined;
}

function readiness(shard: string, problem: Problem | undefined): DesiredCondition {
  return problem
    ? { status: "False", ...problem }
    : { status: "True", reason: "Served", message: `served by shard ${shard}` };
}

function stuckHandover(shard: string, others: readonly string[], waiting = false): Problem {
  const remedy = waiting
    ? "check that its interceptors are ready and that its controller can reach them"
    : "mend what the Ready condition reports";
  return {
    reason: HANDOVER_STUCK,
    message: `shard ${shard} cannot take this object's traffic over from shard ${others.join(", ")}; ${remedy}`,
  };
}

/** A shard that is gone cannot end its own drain. */
async function forgetUninstalled(
  { cluster }: Pass,
  parent: Parent,
  others: readonly string[],
): Promise<void> {
  const gone = others.filter((shard) => !cluster.peers.get(shard));
  if (gone.length === 0) return;
  await parent.setMetadata({ labels: Object.fromEntries(gone.map((shard) => [servesLabel(shard), null])) });
}
