/**
 * Safeguards that the simulation can break, to show that its checks notice. Each mutant wraps a method of the product, or
 * edits what a reconciler observes or plans. Import this only after `substituteModules`.
 */
import { Queue } from "bullmq";
import { Applier } from "../../services/controller/apply.ts";
import { GeneratedRoutes } from "../../services/controller/cache/generated-routes.ts";
import { Freshness } from "../../services/controller/freshness.ts";
import { Session } from "../../services/controller/queue/session.ts";
import { WorkQueue } from "../../services/controller/queue/work-queue.ts";
import { reconcilers } from "../../services/controller/reconcile.ts";
import type { Action } from "../../services/controller/reconcilers/reconciler.ts";
import type { ObservedRoute } from "../../services/controller/reconcilers/route/observed.ts";
import { makeKey } from "../../shared/api/meta.ts";
import { APPLIED_ANNOTATION } from "../../shared/api/names.ts";
import { REFERENCE_GRANTS, ROUTE_RESOURCES } from "../../shared/api/resources.ts";
import { Informer } from "../../shared/kube/informer.ts";
import { Liveness } from "../../shared/ownership/liveness.ts";
import { ShardView } from "../../shared/ownership/shard-view.ts";
import { GatewaySilence } from "../../services/controller/cache/gateway-silence.ts";
import { PoolKeys } from "../../services/controller/cache/pool-keys.ts";
import { AppScaler } from "../../services/scaler/policy/app-scaler.ts";
import type { ObservedApp } from "../../services/scaler/policy/observed-app.ts";
import { ListeningPorts } from "../../services/controller/reconcilers/front-service/listening.ts";
import { SleepGate } from "../../services/scaler/policy/sleep-gate.ts";
import { StartMonitor } from "../../services/scaler/policy/start-monitor.ts";
import { DirectRoutes } from "../../shared/kube/direct-routes.ts";

type Method = (this: any, ...args: any[]) => any;

/** Replaces a method by one that gets the original as its first argument. */
function wrap<T>(
  target: T,
  name: keyof T,
  replacement: (this: T, original: Method, ...args: any[]) => unknown,
): void {
  const original = target[name] as Method;
  if (typeof original !== "function") throw new Error(`there is no method ${String(name)} to break`);
  target[name] = function (this: T, ...args: unknown[]) {
    return replacement.call(this, original.bind(this), ...args);
  } as T[keyof T];
}

/** Changes each action before it is applied, or drops it. */
function editActions(edit: (action: Action) => Action | undefined): void {
  wrap(Applier.prototype, "apply", (apply, plan) =>
    apply((refusals: unknown) => {
      const planned = plan(refusals);
      return { ...planned, actions: planned.actions.flatMap((action: Action) => edit(action) ?? []) };
    }),
  );
}

function editObserved(edit: (observed: ObservedRoute) => Partial<ObservedRoute>): void {
  wrap(reconcilers.route, "plan", (plan, observed, refusals) =>
    plan({ ...observed, ...edit(observed) }, refusals),
  );
}

function editScaledApp(edit: (app: ObservedApp) => Partial<ObservedApp>): void {
  wrap(AppScaler.prototype, "nextWrite", function (nextWrite, now) {
    this.tracked.app = { ...this.tracked.app, ...edit(this.tracked.app) };
    return nextWrite(now);
  });
}

function dropResourceVersion(type: "patch" | "status"): void {
  editActions((action) => {
    if (action.type !== type || !ROUTE_RESOURCES.includes(action.resource)) return action;
    const { object } = action;
    return { ...action, object: { ...object, metadata: { ...object.metadata, resourceVersion: undefined } } };
  });
}

function dropPrecondition(type: string): void {
  editActions((action) =>
    "resource" in action && action.precondition?.type === type
      ? { ...action, precondition: undefined }
      : action,
  );
}

function dropGrantWrites({ shared }: { shared: boolean }): void {
  editActions((action) =>
    action.type === "apply" && action.resource === REFERENCE_GRANTS && Boolean(action.shared) === shared
      ? undefined
      : action,
  );
}

export const MUTANTS: Readonly<Record<string, () => void>> = {
  "claim-precondition": () => dropResourceVersion("patch"),
  "status-precondition": () => dropResourceVersion("status"),
  "confirm-owner": () => dropPrecondition("OwnsParent"),
  "make-before-break": () =>
    editObserved(({ handover, spec }) => ({
      handover: { ...handover, elapsedMs: Math.max(handover.elapsedMs, 1000) },
      interceptors: spec
        ? [{ ready: true, report: { ...spec.route, split: spec.splitId, open: 0, idleMs: 0 } }]
        : [],
    })),
  "drain-waits-for-route": () => wrap(GeneratedRoutes.prototype, "sendingHere", () => []),
  "serves-watch": () =>
    wrap(Informer.prototype, "setSources", (set, sources) =>
      set(sources.filter(({ passes }: any) => !passes)),
    ),
  "trust-by-grant": () =>
    wrap(ShardView.prototype, "trusts", function (_, namespace) {
      return this.selectsNamespace(namespace);
    }),
  "grant-before-route": () => dropGrantWrites({ shared: true }),
  "confirm-grant-unused": () => dropPrecondition("ServesNothingIn"),
  "confirm-grant-exists": () => dropGrantWrites({ shared: false }),
  "winner-publishes-first": () =>
    editObserved(({ spec }) => ({ spec: spec && { ...spec, lostUnpublished: [] } })),
  // A read that fails is answered from the cache.
  "error-stops-deletes": () =>
    wrap(reconcilers.route, "observe", (observe, context, ...rest) => {
      const { kube, cluster } = context;
      const get: Method = (resource, namespace, name, options) =>
        kube.get(resource, namespace, name, options).catch((error: unknown) => {
          return (
            cluster.view.stores.objects.get(makeKey(resource.kind, namespace, name)) ?? Promise.reject(error)
          );
        });
      context.kube = { ...kube, get };
      return observe(context, ...rest);
    }),
  "compare-before-write": () =>
    editActions((action) => {
      if (action.type !== "apply" || !action.live) return action;
      const { metadata } = action.live;
      const annotations = { ...metadata.annotations, [APPLIED_ANNOTATION]: "" };
      return { ...action, live: { ...action.live, metadata: { ...metadata, annotations } } };
    }),
  "stuck-survives-restart": () =>
    editObserved(({ facts }) => ({ facts: { ...facts, reportedStuck: false } })),
  freshness: () => wrap(Freshness.prototype, "reached", async () => true),
  "rerun-after-event": () =>
    wrap(Queue.prototype, "addBulk", (add, jobs) =>
      add(jobs.map((job: any) => ({ ...job, opts: { ...job.opts, deduplication: { id: job.data.key } } }))),
    ),
  "retry-after-failure": () =>
    wrap(Session.prototype, "addLater", async (add, job, ms) => job.failures === 0 && add(job, ms)),
  "resync-after-reset": () => wrap(WorkQueue.prototype, "onReset", () => {}),
  "timers-outlive-clock": () => {
    wrap(Session.prototype, "epoch", (epoch) => epoch({ renew: false }));
    wrap(Session.prototype, "fireTimersFromFuture", async () => {});
  },
  failover: () => wrap(Liveness.prototype, "isAlive", () => true),
  "pool-keeps-app-together": () =>
    wrap(PoolKeys.prototype, "serviceFor", (_, _resource, route) => route.target.service),
  "idle-counts-from-ready": () => editScaledApp(() => ({ readySince: -Infinity })),
  "direct-route-keeps-awake": () => wrap(DirectRoutes.prototype, "to", () => []),
  "pause-keeps-awake": () =>
    editScaledApp(({ settings }) => ({
      settings: settings && { ...settings, pausedScaleIn: false, forceActivation: false },
    })),
  "wake-before-release": () => editObserved(() => ({ awaitsWake: false })),
  "sleep-gate": () =>
    wrap(
      SleepGate.prototype,
      "advance",
      (advance, app, wanted, ...rest) => advance(app, wanted, ...rest) || wanted === "sleep",
    ),
  "listed-once-listening": () => wrap(ListeningPorts.prototype, "of", async () => ({ has: () => true })),
  "namesake-waits": () => editObserved(({ spec }) => ({ spec: spec && { ...spec, ownsNamesake: true } })),
  "foreign-label-removed": () => editObserved(({ facts }) => ({ facts: { ...facts, strayLabels: [] } })),
  "ready-needs-gateway": () => wrap(GatewaySilence.prototype, "of", () => []),
  "ready-needs-start": () => wrap(StartMonitor.prototype, "problem", () => undefined),
};

const MOVES = ["relabel", "annotate", "relabel a namespace"];
const LULL = "let apps fall asleep";

/** For safeguards that matter only in a rare mix of changes and faults: that mix, by the actions' names. */
export const MIXES: Readonly<Record<string, readonly string[]>> = {
  "claim-precondition": [...MOVES, "delay a controller's watches", "pause a controller at work"],
  "status-precondition": ["relabel a namespace", "hide a kind from a controller"],
  "drain-waits-for-route": [...MOVES, "refuse writes to HTTPRoutes"],
  "confirm-grant-unused": ["relabel", "relabel again", "hide a kind from a controller"],
  "winner-publishes-first": ["create an object", "create a split", "pause a controller at work"],
  "error-stops-deletes": ["relabel a namespace", "relabel", "fail API requests"],
  "stuck-survives-restart": ["relabel", "lose a shard"],
  freshness: ["change a host", "delete or restore a Service", "lose the node of a lagging controller"],
  "timers-outlive-clock": ["relabel a namespace", "kill a controller"],
  failover: ["lose a shard"],
  "pool-keeps-app-together": [
    "add a second Service and object",
    "move an app to a pool",
    "send requests for a while",
  ],
  "idle-counts-from-ready": ["make a start slow", LULL],
  "direct-route-keeps-awake": ["add or remove a direct route", "allow or forbid direct routes", LULL],
  "pause-keeps-awake": ["pause or resume", "send a request"],
  "wake-before-release": ["uninstall every shard", "pause a scaler", LULL],

  "namesake-waits": [
    "add a namesake",
    "create an object",
    "create a split",
    "change a split's members",
    "relabel",
  ],
  "foreign-label-removed": ["add a foreign serves label"],
  "ready-needs-gateway": ["delete or restore the Gateway", "create an object"],
  "ready-needs-start": ["make a start fail", LULL],
};

/** The safeguards that only another scenario than `routes` needs. */
export const SCENARIO_OF: Readonly<Record<string, string>> = {
  "sleep-gate": "front",
  "listed-once-listening": "front",
};
