import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { componentName, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { LEASES } from "../../../shared/api/resources.ts";
import { QUEUE_NAME, shardPrefix } from "../../../services/controller/queue/keys.ts";
import { issueCertificate } from "../../support/certificates.ts";
import { runCli } from "../../support/cli.ts";
import { dashboards, interpolate, panelQueries } from "../../support/dashboards.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { shardAcl } from "../../support/redis-acl.ts";
import { fallsAsleep } from "../../support/scaling.ts";

const PASSWORD = "s3cret-of-the-shard";
const BACKLOG = 25;

const sb = useSandbox();
const name = unique("watched");
let shard: ShardRelease;
let app: App;
let admin: Redis;

/** Runs a dashboard's query as Grafana would with this file's shard picked, and gives the series that have a value. */
async function query(expr: string, rateInterval = "1m"): Promise<{ metric: any; value: number }[]> {
  const variables: Record<string, string> = {
    shard: name,
    namespace: ".+",
    app: ".+",
    __rate_interval: rateInterval,
  };
  const body = new URLSearchParams({
    query: interpolate(expr, variables),
  });
  const answer: any = await (
    await fetch(`${sb.endpoints.prometheus}/api/v1/query`, { method: "POST", body })
  ).json();
  if (answer.status !== "success") throw new Error(`${expr}: ${answer.error}`);
  return answer.data.result
    .map(({ metric, value }: any) => ({ metric, value: Number(value[1]) }))
    .filter(({ value }: any) => Number.isFinite(value));
}

async function panel(title: string) {
  const { expr } = panelQueries.find((one) => one.panel === `Shardgate / Shards / ${title}`)!;
  return (await query(expr)).map(({ value }) => value);
}

const cli = (...args: string[]) => runCli(sb.kubeconfig, args);

// The shard has a Redis of its own, as people run it: TLS, a client certificate and an ACL user, all from a Secret.
beforeAll(async () => {
  const [namespace, home] = await Promise.all([sb.namespace("watched", {}), sb.namespace("home", {})]);
  const host = `redis.${home}.svc`;
  const ca = issueCertificate(sb.layout.state());
  const [server, client] = [host, "controller"].map((dns) =>
    issueCertificate(sb.layout.state(), { ca, names: `DNS:${dns}` }),
  );
  const secret = (secretName: string, stringData: object) => ({
    apiVersion: "v1",
    kind: "Secret",
    metadata: { namespace: home, name: secretName },
    stringData: { "ca.crt": ca.cert, ...stringData },
  });
  const settings = [
    "port 0",
    "tls-port 6379",
    'save ""',
    "requirepass admin",
    `user ${shardAcl(name, PASSWORD).join(" ")}`,
    "tls-ca-cert-file /etc/redis/ca.crt",
    "tls-cert-file /etc/redis/tls.crt",
    "tls-key-file /etc/redis/tls.key",
  ];
  const metadata = { namespace: home, name: "redis", labels: { app: "redis" } };
  const container = {
    name: "redis",
    image: "redis",
    args: ["/etc/redis/redis.conf"],
    volumeMounts: [{ name: "files", mountPath: "/etc/redis" }],
  };
  await sb.apply(
    secret("server", { "tls.crt": server!.cert, "tls.key": server!.key, "redis.conf": settings.join("\n") }),
    secret("redis", {
      url: `rediss://${host}\n`,
      username: name,
      password: `${PASSWORD}\n`,
      "tls.crt": client!.cert,
      "tls.key": client!.key,
    }),
    {
      apiVersion: "v1",
      kind: "Service",
      metadata,
      spec: { selector: metadata.labels, ports: [{ port: 6379 }] },
    },
    {
      apiVersion: "apps/v1",
      kind: "Deployment",
      metadata,
      spec: {
        selector: { matchLabels: metadata.labels },
        template: {
          metadata: { labels: metadata.labels },
          spec: { containers: [container], volumes: [{ name: "files", secret: { secretName: "server" } }] },
        },
      },
    },
  );
  const values = {
    selector: { namespaces: [namespace] },
    redis: { url: "", existingSecret: "redis" },
    controller: { replicas: 2 },
  };
  shard = await sb.installShard(name, values, { namespace: home });
  app = await sb.app({ namespace, spec: { scaledownPeriod: 1 } });
  admin = new Redis(`rediss://:admin@${await sb.forward(`${host}:6379`)}`, {
    tls: { ca: ca.cert, cert: client!.cert, key: client!.key, servername: host },
    maxRetriesPerRequest: null,
  }).on("error", () => {});
});

afterAll(() => admin?.disconnect());

test("a shard works from an existing Secret, within its ACL", async () => {
  expect((await app.request()).json.app).toBe(app.name);
  expect(await admin.client("LIST")).toContain(`user=${name} `);
  expect(await admin.acl("LOG")).toEqual([]);
  expect((await sb.redisCli("keys", `${shardPrefix(name)}*`)).trim()).toBe("");
});

test("under load, every query of every panel has data, and so has every variable", async () => {
  // Prometheus can compute a rate only if it has scraped the counter once before the counter rises.
  await waitFor(async () =>
    expect(await query('process_start_time_seconds{shard="$shard"}')).toHaveLength(4),
  );
  await waitFor(async () =>
    expect(await query('shardgate_cold_start_duration_seconds_count{shard="$shard"}')).toHaveLength(1),
  );
  await fallsAsleep(app);
  const load = app.load({ path: "/?delay=50", intervalMs: 50 });
  await load.more(1);
  await app.patch({ spec: { scaledownPeriod: 300 } });

  const variables = dashboards.flatMap(({ templating }) =>
    templating.list.filter(({ type }: any) => type === "query"),
  );
  const labelQueries = variables.map(({ name: variable, query: text }: any) => {
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(text)!;
    return { panel: `variable ${variable}`, expr: `${series} unless on (${label}) vector(1)` };
  });
  // The Savings dashboard needs a past and kube-state-metrics, and has tests of its own.
  const live = panelQueries.filter((one) => !one.panel.startsWith("Shardgate / Savings"));
  let empty = [...live, ...labelQueries];
  expect(empty.length).toBeGreaterThan(30);
  await waitFor(async () => {
    const results = await Promise.all(empty.map(({ expr }) => query(expr, "5m")));
    empty = empty.filter((_, i) => results[i]!.length === 0);
    expect(empty).toEqual([]);
  });
  await waitFor(async () => {
    expect([await panel("Objects owned"), await panel("Replicas")]).toEqual([[1], [1]]);
    expect((await panel("Requests"))[0]).toBeGreaterThan(0);
  });
  await load.stop();
});

test("queue depth is right with two replicas, and stays visible while neither leads", async () => {
  const queue = new Queue(QUEUE_NAME, { connection: admin, prefix: shardPrefix(name) });
  await waitFor(async () => (await queue.count()) + (await queue.getActiveCount()) === 0);
  await queue.pause();
  const job = (i: number) => ({
    name: "reconcile",
    data: { key: `HTTPScaledObject/${app.namespace}/gone-${i}` },
    opts: { priority: 1 },
  });
  await queue.addBulk(Array.from({ length: BACKLOG }, (_, i) => job(i)));
  await waitFor(async () => {
    expect(await query('shardgate_queue_depth{shard="$shard", state="waiting"}')).toMatchObject([
      { value: BACKLOG },
      { value: BACKLOG },
    ]);
    expect([await panel("Queue depth"), await panel("Leaders")]).toEqual([[BACKLOG], [1]]);
  });

  const lease = (spec: object) =>
    sb.patch(LEASES, SYSTEM_NAMESPACE, componentName(name, "controller"), { spec });
  await lease({
    holderIdentity: "nobody",
    leaseDurationSeconds: 3600,
    renewTime: "2020-01-01T00:00:00.000000Z",
  });
  await queue.addBulk([job(BACKLOG)]);
  await waitFor(async () =>
    expect([await panel("Queue depth"), await panel("Leaders")]).toEqual([[BACKLOG + 1], [0]]),
  );
  expect((await panel("Age of the oldest job"))[0]).toBeGreaterThan(0);
  const { shards } = JSON.parse((await cli("status", "-o", "json")).stdout);
  expect(shards.find((one: any) => one.name === name)).toMatchObject({
    health: "NoLeader",
    queue: { waiting: BACKLOG + 1 },
  });

  await lease({ holderIdentity: null });
  await queue.resume();
  await waitFor(async () => (await queue.count()) === 0);
  await queue.close();
});

test("doctor reports an eviction policy, then a wrong password, which appears nowhere", async () => {
  await shard.leader("controller");
  await admin.config("SET", "maxmemory-policy", "allkeys-lru");
  expect(await cli("doctor", name)).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(
      /failed +Eviction +maxmemory-policy is allkeys-lru.*\n +remedy: set maxmemory-policy to noeviction/,
    ),
  });

  await admin.acl("SETUSER", name, "resetpass", ">another");
  await admin.client("KILL", "USER", name);
  await waitFor(async () => expect(JSON.stringify((await shard.object()).status)).toContain("WRONGPASS"));
  const { stdout } = await cli("doctor", name);
  expect(stdout).toMatch(
    /failed +Redis +the controller cannot use Redis: WRONGPASS.*\n +remedy: correct username and password/,
  );
  expect((await app.request()).status).toBe(200);

  const logs = (await shard.pods()).map((pod) => pod.logText());
  const visible = await sb.kubectl("get", "shards,configmaps,events", "--all-namespaces", "-o", "json");
  expect(logs.join()).toContain("WRONGPASS");
  expect([...logs, stdout, visible].filter((text) => text.includes(PASSWORD))).toEqual([]);
});
