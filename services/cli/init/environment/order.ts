/** Guesses which workloads need which. It is pure, and what it gives has no cycle and no value of an env variable. */
import type { Container } from "../../cluster/pod-workload.ts";
import type { ChosenWorkload } from "./choose.ts";

export interface OrderedWorkload extends ChosenWorkload {
  readonly after: string[];
  /** A sentence for each guess. */
  readonly notes: string[];
}

/** A piece of a container's configuration. `where` may be printed, and `text` may not. */
interface Setting {
  readonly where: string;
  readonly name: string;
  readonly text: string;
}

/** A bare word counts as a host only in such a setting. `POSTGRES_DB=api` names a database, and not the Service `api`. */
const HOST_SETTING = /host|addr|url|uri|dsn|server|service|endpoint|broker|upstream|backend|node|seed/i;
const HOST = /(\/*)([a-z0-9][-a-z0-9.]*)(:\d)?/g;
const CREDENTIALS = /\/\/[^/\s]*@/g;

/** Gives the workloads so that each comes after those that it needs. */
export function orderWorkloads(chosen: readonly ChosenWorkload[], namespace: string): OrderedWorkload[] {
  const workloads = chosen
    .map((workload): OrderedWorkload => ({ ...workload, after: [], notes: [] }))
    .sort((a, b) => layerOf(a) - layerOf(b));
  const byName = new Map(workloads.map((workload) => [nameOf(workload), workload]));
  const needsOf = (workload: OrderedWorkload): Set<OrderedWorkload> => {
    const needs = new Set([workload]);
    // A Set's iteration also visits what is added meanwhile.
    for (const { after } of needs) for (const name of after) needs.add(byName.get(name)!);
    return needs;
  };

  // Where two name each other, as a web app and its API's list of origins do, the one nearer the users starts later.
  const mentions = workloads
    .flatMap((from) => findMentions(from, workloads, namespace))
    .sort((a, b) => layerOf(b.from) - layerOf(b.to) - (layerOf(a.from) - layerOf(a.to)));
  for (const { from, to, evidence } of mentions) {
    const name = nameOf(to);
    if (!to.service) from.notes.push(`${evidence}, but nothing shows when ${name} is ready.`);
    else if (needsOf(to).has(from))
      from.notes.push(`${evidence}, but waiting for ${name} would make a cycle.`);
    else {
      from.after.push(name);
      from.notes.push(`${evidence}.`);
    }
  }

  // Hosts often come from a Secret or a ConfigMap, so a workload that names none waits for the layers below it.
  for (const from of workloads.filter(({ after }) => after.length === 0)) {
    for (const to of workloads.toReversed().filter((one) => one.service && layerOf(one) < layerOf(from)))
      if (!needsOf(from).has(to) && !needsOf(to).has(from)) from.after.push(nameOf(to));
    if (from.after.length === 0) continue;
    const rule = from.isRouted
      ? "workloads that get outside requests start last"
      : "StatefulSets start first";
    from.notes.push(`Its order is only a guess: ${rule}.`);
  }
  // A workload needs more than each one that it needs.
  const depths = new Map(workloads.map((workload) => [workload, needsOf(workload).size]));
  return workloads.sort((a, b) => depths.get(a)! - depths.get(b)!);
}

/** Databases, then what lies between, then what users reach. */
function layerOf({ object, isRouted }: ChosenWorkload): number {
  return isRouted ? 2 : object.kind === "StatefulSet" ? 0 : 1;
}

function nameOf({ object }: ChosenWorkload): string {
  return object.metadata.name;
}

function findMentions(
  from: OrderedWorkload,
  all: readonly OrderedWorkload[],
  namespace: string,
): { from: OrderedWorkload; to: OrderedWorkload; evidence: string }[] {
  const { containers, initContainers = [] } = from.object.spec.template.spec;
  const named = [...containers, ...initContainers]
    .flatMap(settingsOf)
    .flatMap((setting) =>
      servicesIn(setting, namespace).map((service) => ({ where: setting.where, service })),
    )
    .filter(({ service }) => !from.services.includes(service));
  return all.flatMap((to) => {
    const found = named.find(({ service }) => to.services.includes(service));
    return found ? { from, to, evidence: `${found.where} names Service ${found.service}` } : [];
  });
}

function settingsOf({ env = [], command = [], args = [] }: Container): Setting[] {
  const words = [...command, ...args];
  return [
    ...env.map(({ name, value = "" }) => ({ where: `Its env variable ${name}`, name, text: value })),
    ...words.map((text, i) => {
      const flag = /^-[-\w.]+(?==)/.exec(text)?.[0] ?? /^-[-\w.]+$/.exec(words[i - 1] ?? "")?.[0];
      return { where: "Its command line", name: flag ?? "", text };
    }),
  ];
}

/** Finds what may be Services of the namespace, as in `db`, `db:5432`, `http://db/`, `db.NAMESPACE.svc` or `db-0.db`. */
function servicesIn({ name, text }: Setting, namespace: string): string[] {
  const matches = text.toLowerCase().replace(CREDENTIALS, "//").matchAll(HOST);
  return [...matches].flatMap(([, slashes = "", host = "", port]) => {
    const labels = host.split(".").filter(Boolean);
    const svc = labels.indexOf("svc");
    const qualified = svc > 0 ? labels.slice(0, svc) : labels;
    const isQualified = qualified.length > 1 && qualified.at(-1) === namespace;
    const local = isQualified ? qualified.slice(0, -1) : labels;
    const isLocal = local.length === 1 || (local.length === 2 && /-\d+$/.test(local[0]!));
    const isHost = isQualified || port !== undefined || slashes === "//" || HOST_SETTING.test(name);
    return isLocal && isHost && slashes !== "/" ? local.at(-1)! : [];
  });
}
