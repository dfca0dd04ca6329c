import { expect, test } from "@jest/globals";
import { ENVIRONMENTS } from "../../../shared/api/resources.ts";
import { REPORT_INTERVAL_MS } from "../../../shared/protocol/load-stream.ts";
import { ASLEEP, AWAKE, Preview, workload, WORKLOADS } from "../../support/environment.ts";
import { useSandbox, waitFor } from "../../support/index.ts";
import { annotate, reaches, reports, staysAt } from "../../support/scaling.ts";

const sb = useSandbox();

const inMinutes = (minutes: number) => new Date(Date.now() + minutes * 60_000).toISOString();
const clock = (minutes: number) => inMinutes(minutes).slice(11, 16);

test.concurrent(
  "it sleeps in reverse order, and a request wakes it in order and to the counts that it had",
  async () => {
    const beforeSleep = await sb.audit.mark();
    const preview = await Preview.create(sb, { env: { db: { START_DELAY_MS: "500" } } });
    await preview.reaches("Asleep");
    expect(await preview.counts()).toEqual(ASLEEP);
    expect(await preview.condition("Awake")).toMatchObject({
      status: "False",
      message: "put to sleep: no request for 3 s",
    });
    await waitFor(async () => expect(await preview.countsWritten(beforeSleep)).toHaveLength(4));
    const slept = await preview.countsWritten(beforeSleep);
    expect(slept.filter((write) => write !== "worker=0")).toEqual(["web=0", "api=0", "db=0"]);
    expect(slept.at(-1)).toBe("db=0");
    await reports(preview.web, "Asleep", "Awake");

    await preview.patch({ spec: { idleAfter: "1h" } });
    await waitFor(async () =>
      expect(await preview.condition()).toMatchObject({ status: "True", observedGeneration: 2 }),
    );
    const beforeWake = await sb.audit.mark();
    const { status, json } = await preview.web.request({
      path: "/cart?token=secret",
      headers: { "user-agent": "tester/1" },
    });
    expect({ status, json }).toMatchObject({
      status: 200,
      json: { app: "web", next: { app: "api", next: { app: "db" } } },
    });
    await preview.reaches("Awake");
    expect(await preview.counts()).toEqual(AWAKE);
    await waitFor(async () => expect(await preview.countsWritten(beforeWake)).toHaveLength(4));
    const [first, ...rest] = await preview.countsWritten(beforeWake);
    expect([first, rest.slice(0, 2).sort(), rest[2]]).toEqual(["db=2", ["api=1", "worker=2"], "web=1"]);

    expect((await preview.object()).status).not.toHaveProperty("savedReplicas");
    expect((await preview.object()).status?.usualWakeSeconds).toBeGreaterThan(0);
    expect(await reports(preview.web, "Awake", "Awake")).toMatch(
      /^woken by GET \/cart from [\d.]+ \("tester\/1"\)$/,
    );
    expect(await sb.kubectl("get", "environments,httpso", "-n", preview.namespace)).toMatch(
      /preview .* Awake [^]*web .* Awake /,
    );
  },
);

test.concurrent(
  "a pause wins over a command, a command over the schedule, and the schedule over traffic",
  async () => {
    const schedule = { timeZone: "UTC", asleep: [{ from: clock(-60), to: clock(60) }] };
    const preview = await Preview.create(sb, { spec: { idleAfter: "1h", schedule } });
    await preview.reaches("Asleep");
    const refused = await preview.web.request();
    expect(refused.status).toBe(503);
    expect(Number(refused.headers["retry-after"])).toBeGreaterThan(3000);
    expect(await preview.counts()).toEqual(ASLEEP);

    await preview.patch({ metadata: { annotations: { "shardgate.dev/awake-until": inMinutes(30) } } });
    await preview.reaches("Awake");
    expect(await preview.counts()).toEqual(AWAKE);
    expect((await preview.web.request()).status).toBe(200);

    await preview.patch({
      metadata: { annotations: { "autoscaling.keda.sh/paused": "true", "shardgate.dev/awake-until": null } },
    });
    await preview.reaches("Paused");
    await staysAt(preview.web, 1, 3000);
    expect((await preview.web.request()).status).toBe(200);

    await preview.patch({ metadata: { annotations: { "autoscaling.keda.sh/paused": null } } });
    await preview.reaches("Asleep");
    await preview.patch({ spec: { schedule: { asleep: null, awake: schedule.asleep } } });
    await preview.reaches("Awake");
    expect(await preview.counts()).toEqual(AWAKE);
    expect(await preview.condition("Awake")).toMatchObject({ message: "woken: its schedule keeps it awake" });
  },
);

test.concurrent(
  "what it no longer lists, and all of it when it is refused or deleted, gets its count back",
  async () => {
    const preview = await Preview.create(sb);
    await preview.reaches("Asleep");
    await preview.patch({ spec: { workloads: WORKLOADS.slice(0, 3) } });
    await preview.hasCounts({ ...ASLEEP, worker: 2 });

    await preview.patch({
      spec: { workloads: [{ ...WORKLOADS[0], after: ["web"] }, ...WORKLOADS.slice(1, 3)] },
    });
    expect(await preview.reports("InvalidSpec")).toMatch(
      /^spec\.workloads\[1\]\.after: db after web after api after db is a cycle/,
    );
    await preview.hasCounts(AWAKE);

    await preview.patch({ spec: { workloads: WORKLOADS } });
    await preview.reaches("Asleep");
    await preview.delete();
    await preview.hasCounts(AWAKE);
    await waitFor(async () =>
      expect(await sb.kube.list(ENVIRONMENTS, { namespace: preview.namespace })).toEqual([]),
    );
  },
);

test.concurrent(
  "a missing workload, Service or route object, and a workload in two Environments, are refused by field",
  async () => {
    const namespace = await sb.namespace();
    const environment = (name: string, spec: object) => ({
      apiVersion: ENVIRONMENTS.apiVersion,
      kind: ENVIRONMENTS.kind,
      metadata: { namespace, name },
      spec,
    });
    await sb.apply(
      ...["one", "two"].flatMap((name) => workload(namespace, name, { replicas: 0, service: false })),
    );
    await sb.apply(
      environment("a", { workloads: [{ name: "one" }, { name: "typo" }] }),
      environment("b", { workloads: [{ name: "other" }, { name: "one" }] }),
      environment("c", { workloads: [{ name: "two", service: "none" }] }),
      environment("d", { workloads: [{ name: "three" }], routes: ["none"] }),
    );
    await waitFor(async () => {
      const all = await sb.kube.list<any>(ENVIRONMENTS, { namespace });
      const ready = all.map(({ status }) => status?.conditions.find(({ type }: any) => type === "Ready"));
      expect(ready.map((condition) => `${condition?.reason} ${condition?.message.split(";")[0]}`)).toEqual([
        `WorkloadNotFound spec.workloads[1]: there is no Deployment typo in namespace ${namespace}`,
        "Conflict spec.workloads[1]: Deployment one belongs to the older Environment a",
        "ServiceNotFound spec.workloads[0].service: there is no Service none in this namespace",
        'InvalidSpec spec.routes[0]: there is no HTTPScaledObject or InterceptorRoute "none" in this namespace',
      ]);
    });
  },
);

test.concurrent(
  "a route object alone obeys the same commands, and only a later request wakes it",
  async () => {
    const app = await sb.app({ namespace: await sb.namespace(), spec: { scaledownPeriod: 600 } });
    await reports(app, "Asleep", "Awake");
    await annotate(app, { "shardgate.dev/awake-until": inMinutes(30) });
    expect(await reports(app, "Awake", "Awake")).toBe("woken: a command keeps it awake");
    expect((await app.request()).status).toBe(200);

    await annotate(app, { "shardgate.dev/awake-until": null, "shardgate.dev/asleep-until": inMinutes(30) });
    await reaches(app, 0);
    expect(await reports(app, "Asleep", "Awake")).toBe("put to sleep: a command keeps it asleep");
    await waitFor(async () => expect((await app.request()).status).toBe(503));
    // Until its end is reported, the last request counts as open, and would rightly wake the app when the command ends.
    await staysAt(app, 0, 3 * REPORT_INTERVAL_MS);

    await annotate(app, { "shardgate.dev/asleep-until": null });
    await staysAt(app, 0, 3000);
    await waitFor(async () => expect((await app.request({ method: "POST" })).status).toBe(200));
    expect(await reports(app, "Awake", "Awake")).toMatch(/^woken by POST \/ from /);
  },
);
