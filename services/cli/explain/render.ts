import type { Condition } from "../../../shared/api/meta.ts";
import type { ObjectState } from "../cluster/object-summary.ts";
import {
  bad,
  columns,
  good,
  indent,
  NONE,
  notable,
  paragraphs,
  some,
  strong,
  UNKNOWN,
} from "../terminal/text.ts";
import { formatDuration } from "../terminal/time.ts";
import { activityRows } from "./activity.ts";
import type { EnvironmentExplanation, StepSummary } from "./environment.ts";
import type { ExplainReport, Explanation } from "./report.ts";
import type { Routing } from "./routing.ts";
import type { ScalingSummary } from "./scaling.ts";
import type { SelectionResult } from "./selection.ts";
import type { Way } from "./ways.ts";

export function renderExplanation(
  { request, objects, environments }: ExplainReport,
  wide: boolean,
  now: number,
): string[] {
  const rows = request?.matches.map(({ object, match, routed }, i) => [
    routed ? (i === 0 ? good("goes to") : "also matches") : bad("not routed"),
    object,
    match,
  ]);
  return paragraphs(
    section(request?.url ?? "", rows),
    ...environments.map((environment) => renderEnvironment(environment, now)),
    ...objects.map((object) => renderObject(object, wide, now)),
  );
}

function renderObject(explanation: Explanation, wide: boolean, now: number): string[] {
  const { kind, namespace, name, owner, servedBy, environment, activity, routing, scaling } = explanation;
  const draining = servedBy.filter((shard) => shard !== owner);
  return paragraphs(
    section(`${kind} ${namespace}/${name}`, [
      [
        "Owner:",
        (owner ?? NONE) + (draining.length > 0 ? ` (still served by ${draining.join(", ")} too)` : ""),
      ],
      ["State:", stateCell(explanation)],
      ...(environment ? [["Environment:", environment]] : []),
    ]),
    section("App", activity && activityRows(activity, now)),
    section(
      explanation.followsEnvironment ? `Shards, which select it by Environment ${environment}` : "Shards",
      explanation.shards?.map(shardRow),
    ),
    section("Route", routingRows(routing, wide)),
    section("Reached by", routing.ways?.map(wayRow)),
    section("Scaling", scaling && scalingRows(scaling, `${kind}/${namespace}/${name}`)),
    section("Conditions", explanation.conditions.map(conditionRow)),
  );
}

function renderEnvironment(explanation: EnvironmentExplanation, now: number): string[] {
  const { kind, namespace, name, owner, detail, problem, activity, steps, members, usualWakeSeconds } =
    explanation;
  const stepHeads = ["WORKLOAD", "STATE", "REPLICAS", "SERVICE", "AFTER"];
  return paragraphs(
    section(`${kind} ${namespace}/${name}`, [
      ["Owner:", owner ?? NONE],
      ["State:", stateCell(explanation)],
      ...(problem && !detail.includes(problem.message) ? [["Refused:", bad(problem.message)]] : []),
      ["Idle after:", formatDuration(explanation.idleAfterSeconds * 1000)],
      ...(usualWakeSeconds === undefined
        ? []
        : [["Usual wake-up:", formatDuration(usualWakeSeconds * 1000)]]),
    ]),
    section("App", activity && activityRows(activity, now)),
    section("Steps", steps.length > 0 ? [stepHeads, ...steps.map(stepRow)] : undefined),
    section(
      "Members",
      members.map((member) => [
        `${member.kind} ${member.name}`,
        `owner ${member.owner ?? NONE}`,
        stateCell(member),
      ]),
    ),
    section("Schedule", scheduleRows(explanation)),
    section("Shards", explanation.shards?.map(shardRow)),
    section("Conditions", explanation.conditions.map(conditionRow)),
  );
}

function stateCell({ state, detail }: ObjectState): string {
  return state === "Served" ? good(state) : `${bad(state)}, ${detail}`;
}

function shardRow({ shard, verdict, why }: SelectionResult): string[] {
  return [shard, verdict === "wins" ? good(verdict) : verdict, why];
}

function conditionRow({ type, status, reason, message }: Condition): string[] {
  return [`${type}=${status}`, reason, message];
}

function stepRow({ kind, name, service, after, state, replicas, wakesTo }: StepSummary): string[] {
  const count = `${replicas ?? UNKNOWN}${replicas === 0 && wakesTo ? ` (wakes to ${wakesTo})` : ""}`;
  return [`${kind} ${name}`, state ?? UNKNOWN, count, service ?? NONE, after.join(", ")];
}

function scheduleRows({ schedule }: EnvironmentExplanation): string[][] {
  if (!schedule) return [];
  const windows = (label: string, list: typeof schedule.awake): string[][] =>
    (list ?? []).map(({ days, from, to }) => [label, `${days?.trim() || "every day"}, ${from} to ${to}`]);
  return [
    ["Time zone:", schedule.timeZone],
    ...windows("Awake:", schedule.awake),
    ...windows("Asleep:", schedule.asleep),
  ];
}

function routingRows(
  { matches, service, httpRoutes, ingresses = [], split }: Routing,
  wide: boolean,
): string[][] {
  const routes = httpRoutes?.map(({ name, backends, gateways }) => {
    const answers = gateways.map((gateway) => `Gateway ${gateway.name}: ${gateway.verdict}`);
    return [`${name}, to ${backends.join(" and ")}`, ...answers].join("; ");
  }) ?? [UNKNOWN];
  return [
    ["Matches:", matches ? some(matches, wide ? Infinity : 5) || NONE : UNKNOWN],
    ["Service:", service ?? UNKNOWN],
    ...(routes.length > 0 ? routes : [NONE]).map((route) => ["HTTPRoute:", route]),
    ...ingresses.map(({ name, problem }) => [
      "Ingress:",
      `${name}, straight to the app${problem ? `: ${bad(problem)}` : ""}`,
    ]),
    ...(split ? [["TrafficSplit:", `${split.name}: ${split.summary}`]] : []),
  ];
}

function wayRow({ from, wakes, seenBy }: Way): string[] {
  const seen =
    seenBy === "interceptors"
      ? "seen by the interceptors"
      : seenBy && `seen if the query ${seenBy.query} counts it`;
  return [
    from,
    wakes ? good("wakes the app") : notable("cannot wake it"),
    seen ?? notable(wakes ? "not seen while it is awake" : "not seen"),
  ];
}

function scalingRows(
  { by, workload, replicas, appliedBy, settings }: ScalingSummary,
  key: string,
): string[][] {
  const rows = [["Scaled by:", by]];
  if (workload) rows.push(["Workload:", `${workload}, replicas ${replicas ?? UNKNOWN}`]);
  if (appliedBy)
    rows.push([
      "Applied by:",
      `${appliedBy}; leave spec.replicas out of its manifest, or the next apply fails with a conflict or resets the count`,
    ]);
  if (!settings) return rows;
  const { from, min, max, targets, scaledownSeconds, paused, maxConcurrencyPerPod, wakeReplicas } = settings;
  const parts = [
    `${min} to ${max} replicas`,
    `${targets.join(" and ")} each`,
    `idle after ${scaledownSeconds}s`,
  ];
  if (maxConcurrencyPerPod) parts.push(`at most ${maxConcurrencyPerPod} open in a pod`);
  if (wakeReplicas) parts.push(`wakes to ${wakeReplicas}`);
  if (paused) parts.push("paused");
  if (from !== key) parts.push(`from the older ${from}`);
  return [...rows, ["Settings:", parts.join(", ")]];
}

function section(title: string, rows: readonly string[][] | undefined): string[] {
  return rows?.length ? [strong(title), ...indent(columns(rows))] : [];
}
