/** Safeguards that the simulation can break as it loads their source, to show that its checks notice. */

export interface Mutant {
  readonly file: string;
  readonly from: string;
  readonly to: string;
}

const controller = (file: string, from: string, to = ""): Mutant => ({
  file: `services/controller/${file}`,
  from,
  to,
});
const shared = (file: string, from: string, to = ""): Mutant => ({ file: `shared/${file}`, from, to });

export const MUTANTS: Readonly<Record<string, Mutant>> = {
  "claim-precondition": controller(
    "reconcile/parent.ts",
    "this.#kind, this.#resource, { metadata }",
    "this.#kind, { metadata: { ...this.#resource.metadata, resourceVersion: undefined } }, { metadata }",
  ),
  "status-precondition": controller(
    "reconcile/parent.ts",
    "this.#kind, this.#resource, { status }",
    "this.#kind, { metadata: { ...this.#resource.metadata, resourceVersion: undefined } }, { status }",
  ),
  "confirm-owner": controller(
    "reconcile/parent.ts",
    "async confirm(): Promise<void> {",
    "async confirm() { return;",
  ),
  "make-before-break": controller(
    "reconcile/keep.ts",
    "async (): Promise<boolean> =>",
    "async () => true ||",
  ),
  "drain-waits-for-route": controller("ownership/next-step.ts", "facts.routedHere ? Infinity :"),
  "serves-watch": shared("ownership/shard-informers.ts", "...served(resource),"),
  "trust-by-record": shared("ownership/shard-view.ts", "|| this.namespaceGrantsOf(namespace).length > 0"),
  "grant-before-route": controller(
    "reconcile/namespace.ts",
    "if (known && !patchFor(known, desired))",
    "if (true)",
  ),
  "confirm-grant-unused": controller("reconcile/namespace.ts", "served.length > 0", "false"),
  "confirm-grant-exists": controller("reconcile/keep.ts", "if (routed && ", "if (false && "),
  "heir-publishes-first": controller("reconcile/publish.ts", "&& !isPublished(winner)", "&& false"),
  "error-stops-deletes": controller(
    "children/apply.ts",
    "deletionTimestamp) return;\n  await author.confirm();",
    "deletionTimestamp) return;\n  await author.confirm().catch(() => {});",
  ),
  "compare-before-write": controller("children/compare.ts", "if (covers(live, wanted)) return undefined;"),
  "stuck-survives-restart": controller(
    "ownership/next-step.ts",
    "?.message === trouble.message",
    "?.message === 0",
  ),
  freshness: controller("worker.ts", "!(await freshness.reached(namespace, run))", "false"),
  "rerun-after-event": controller("queue/session.ts", "id: data.key, keepLastIfActive: true", "id: data.key"),
  "retry-after-failure": controller("queue/runner.ts", "const delay = failed", "const delay = false"),
  "resync-after-reset": controller("run.ts", "queue.onReset(() => triggers.everything());"),
  "timers-outlive-clock": controller(
    "queue/work-queue.ts",
    "{ renew: true }",
    "{ renew: this.#problem !== undefined }",
  ),
  failover: shared("ownership/liveness.ts", "changed = shard.dead = true;"),
};

const MOVES = ["relabel", "annotate", "relabel a namespace"];

/** For safeguards that matter only in a rare mix of changes and faults: that mix, by the actions' names. */
export const MIXES: Readonly<Record<string, readonly string[]>> = {
  "claim-precondition": [...MOVES, "delay a controller's watches", "pause a controller at work"],
  "status-precondition": ["relabel a namespace", "hide a kind from a controller"],
  "drain-waits-for-route": [...MOVES, "refuse writes to HTTPRoutes"],
  "confirm-grant-unused": ["relabel", "relabel again", "hide a kind from a controller"],
  "heir-publishes-first": ["create an object", "create a split", "pause a controller at work"],
  "error-stops-deletes": ["relabel a namespace", "relabel", "fail API requests"],
  "stuck-survives-restart": ["relabel", "lose a shard"],
  freshness: ["change a host", "delete or restore a Service", "delay a controller's watches"],
  "timers-outlive-clock": ["relabel a namespace", "kill a controller"],
  failover: ["lose a shard"],
};

export function mutate({ file, from, to }: Mutant, source: string): string {
  if (!source.includes(from))
    throw new Error(`${file} no longer has "${from}"; update test/simulation/mutants.ts`);
  return source.replace(from, () => to);
}
