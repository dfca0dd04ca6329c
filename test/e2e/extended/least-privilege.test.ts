/** This file runs last, and checks the roles against the requests that the shards made in all the other end-to-end tests. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { Layout, ROOT } from "../../../tools/sandbox/layout.ts";
import { SYSTEM_NAMESPACE, TENANT_LABEL } from "../../../shared/api/names.ts";
import { LEASES } from "../../../shared/api/resources.ts";
import { AuditLog, type AuditEntry, START, type Mark } from "../../support/audit.ts";
import { grantsOf, render, type Grant } from "../../support/chart.ts";
import { unique, useSandbox, waitFor } from "../../support/index.ts";
import { BUSY_FOLDER, reusedAuditMark, RUN_FOLDER } from "../../support/run-folder.ts";

/** Pods outlive the roles that they were started with by up to their grace period. */
const OUTLIVE_MS = 60_000;
const LONGEST_FILE_MS = 600_000;

const sb = useSandbox();

/** Waits until the other workers have finished their files, and gives the audit log of every sandbox of the run. */
async function auditLogs(): Promise<{ audit: AuditLog; mark: Mark }[]> {
  await waitFor(() => readdirSync(BUSY_FOLDER).length === 1, { timeoutMs: LONGEST_FILE_MS });
  const logOf = (folder: string) => new AuditLog(new Layout(folder).auditLog);
  const started = readdirSync(RUN_FOLDER).filter((name) => /^(private|shared)/.test(name));
  const offset = reusedAuditMark();
  return [
    ...(offset === undefined ? [] : [{ audit: logOf(ROOT), mark: { ...START, offset } }]),
    ...started.map((name) => ({ audit: logOf(join(RUN_FOLDER, name)), mark: START })),
  ];
}

async function unexplainedRefusals(audit: AuditLog, mark: Mark): Promise<AuditEntry[]> {
  const [requests, changes] = [await audit.since(mark), await audit.roleChanges()];
  const what = ({ shard, component, verb, group, resource, namespace }: AuditEntry) =>
    [shard, component, verb, group, resource, namespace].join();
  const lastAllowed = new Map(
    requests.filter(({ forbidden }) => !forbidden).map((entry) => [what(entry), entry.time]),
  );

  // An API server that has just started refuses everything until it has loaded the roles.
  const allowedLater = (entry: AuditEntry) => (lastAllowed.get(what(entry)) ?? 0) > entry.time;
  const outlivesRole = ({ shard, component, namespace, time }: AuditEntry) =>
    changes.some((change) =>
      change.name === ""
        ? change.namespace === namespace && time >= change.time
        : change.name.startsWith(`shardgate-${shard}-${component === "compact" ? "" : component}`) &&
          time >= change.time &&
          time < change.time + OUTLIVE_MS,
    );
  // A route object may name any kind of workload. The refusal is how a shard learns that it may not scale it.
  const probes = ({ verb, group, resource }: AuditEntry) =>
    verb === "get" && resource.endsWith("/scale") && group !== "apps";

  return requests.filter(
    (entry) =>
      entry.forbidden &&
      entry.component !== "installer" &&
      !allowedLater(entry) &&
      !outlivesRole(entry) &&
      !probes(entry),
  );
}

function describeUse({ component, namespace, verb, resource, group }: Grant, home: string): string {
  const where = namespace === SYSTEM_NAMESPACE ? "system" : namespace === home ? "own" : "served";
  return `${component} ${where}: ${verb} ${resource} ${group}`.trim();
}

test("on Roles, with a namespaceSelector and no gateway, a shard keeps and mends its namespace grant", async () => {
  const name = unique("roles");
  const namespace = await sb.namespace("roles", { shard: name });
  const selector = { namespaces: [namespace], namespaceSelector: `shard=${name}` };
  const shard = await sb.installShard(name, { selector, gateway: { parentRefs: [] } });
  const app = await sb.app({ namespace });
  const grant = [LEASES, shard.namespace, `shardgate-${name}.${namespace}`] as const;
  expect((await app.request({ via: await shard.proxy() })).status).toBe(200);

  await sb.patch(...grant, { metadata: { labels: { [TENANT_LABEL]: null } } });
  await waitFor(async () =>
    expect((await sb.kube.get<any>(...grant)).metadata.labels[TENANT_LABEL]).toBe(namespace),
  );
  await app.delete();
  await waitFor(async () => expect(await sb.kube.get(...grant)).toBeUndefined());
});

test(
  "no request of a shard was forbidden",
  async () => {
    const refused = new Set<string>();
    for (const { audit, mark } of await auditLogs()) {
      for (const entry of await unexplainedRefusals(audit, mark))
        refused.add(`${entry.shard} ${describeUse(entry, entry.home)}`);
    }
    expect([...refused]).toEqual([]);
  },
  2 * LONGEST_FILE_MS,
);

test("every verb that any configuration grants was used", async () => {
  const gateway = { parentRefs: [{ name: "shared" }] };
  const configurations = [
    {
      selector: { namespaceSelector: "a=b" },
      gateway,
      scaling: { mode: "keda", chooseVictims: true },
      frontServices: { enabled: true },
    },
    { selector: { namespaceSelector: "a=b" } },
    { selector: { namespaces: ["a"], namespaceSelector: "a=b" }, gateway },
  ];
  const grants = grantsOf(
    (await Promise.all(configurations.map((values) => render(values, { namespace: "home" })))).flat(),
  );
  const granted = new Set(grants.map((grant) => describeUse(grant, "home")));
  const used = new Set<string>();
  for (const { audit } of await auditLogs()) {
    for (const entry of await audit.since(START, { forbidden: false }))
      used.add(describeUse(entry, entry.home));
  }
  expect([...granted.difference(used)]).toEqual([]);
});
