/**
 * Installs the old release's platform and two shards of one pool, and then upgrades the platform and the shard `blue`
 * under load. The shard `green` stays old. Each test goes on from where the one before it ended.
 */
import { once } from "node:events";
import { readFileSync, symlinkSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { COMPONENTS, ownerOf, servingShards, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { HTTP_ROUTES, LEASES, ROUTE_RESOURCES, TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { Api } from "../../../tools/sandbox/api.ts";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";
import {
  usePrivateSandbox,
  waitFor,
  type App,
  type AppOptions,
  type Load,
  type Pod,
  type ShardRelease,
} from "../../support/index.ts";
import { AWAKE, Preview, WORKLOADS } from "../../support/environment.ts";
import { BUILD_TIMEOUT_MS, buildOldRelease, OLD_COMMIT, OLD_ROOT } from "./old-release.ts";
import { expectKept, pathsOf, productCode } from "./surface.ts";

const STEP_TIMEOUT_MS = 600_000;
const PATIENT = { timeoutMs: 180_000 };
/** The pool hashes the namespace, so a fixed name gives the same placement in every run. */
const namespace = "tenant";
const SHARDS = ["blue", "green"] as const;
const KINDS = ["HTTPScaledObject", "InterceptorRoute"] as const;
const OLD_FAILOVER_MS = 60_000;
const CLI = "dist/services/cli/main.js";
const PLATFORM_VALUES = `--values=${join(OLD_ROOT, "deploy/sandbox/platform.yaml")}`;

type ShardName = (typeof SHARDS)[number];

beforeAll(buildOldRelease, BUILD_TIMEOUT_MS);
const sb = usePrivateSandbox();

let blue: ShardRelease;
let green: ShardRelease;
/** Apps that get requests all the time. The TrafficSplit shares the traffic of the first with the second. */
let busy: App[];
/** Apps at zero replicas: one of each kind in each shard. */
let sleeping: App[];
/** Apps at zero replicas that both shards select, so that the pool's hash places them. */
let pooled: App[];
let loads: Load[] = [];

/** Each state that a watch has seen a route object in, as "owner: the shards that serve it", by the object's name. */
const history = new Map<string, string[]>();
const watching = new AbortController();
afterAll(() => watching.abort());

/** Installs or upgrades a shard with the chart and the image of the release in `root`. Hooks run as for a user. */
async function deployShard(root: string, name: ShardName, more = {}): Promise<ShardRelease> {
  const values = {
    ...more,
    shard: { pool: "both" },
    selector: { namespaces: [namespace], labels: `pinned!=${otherThan(name)}` },
    handover: { drainPeriod: "3s" },
    image: root === OLD_ROOT ? { tag: OLD_COMMIT } : {},
  };
  const args = [
    ["upgrade", "--install", name, join(root, "charts/shard"), `--namespace=${name}`, "--create-namespace"],
    [`--values=${join(OLD_ROOT, "deploy/sandbox/shards/common.yaml")}`, "--values=-"],
  ];
  await run(sb.layout.bin("helm"), args.flat(), JSON.stringify(values));
  const release = sb.release(name, name, values);
  await replaced(release);
  return release;
}

/** Waits until the shard is ready, and no pod of its previous revision is left to help. */
async function replaced(shard: ShardRelease): Promise<void> {
  await shard.ready();
  const ending = ["get", "pods", `--namespace=${shard.namespace}`, "--output=jsonpath={..deletionTimestamp}"];
  await waitFor(async () => expect(await sb.kubectl(...ending)).toBe(""), PATIENT);
  for (const component of ["controller", "scaler"] as const) await shard.leader(component);
}

function deployPlatform(root: string): Promise<string> {
  const chart = join(root, "charts/platform");
  return sb.helm("upgrade", "--install", "shardgate", chart, "--namespace=shardgate-system", PLATFORM_VALUES);
}

function otherThan(shard: string | undefined): ShardName {
  return shard === "blue" ? "green" : "blue";
}

/** An app that goes back to zero soon. Its Service is its own unless `options` say otherwise. */
function createApp(name: string, kind: AppOptions["kind"], options: Partial<AppOptions> = {}): Promise<App> {
  const settings =
    kind === "HTTPScaledObject"
      ? { spec: { scaledownPeriod: 10 } }
      : { annotations: { "shardgate.dev/scale-target": name, "shardgate.dev/scaledown-period": "10" } };
  return sb.app({ namespace, name, kind, ...settings, ...options });
}

function watchOwners(): void {
  const api = new Api(sb.kubeconfig);
  const note = (object: any) => {
    const states = history.get(object.metadata.name) ?? [];
    const state = `${ownerOf(object)}: ${servingShards(object).sort().join()}`;
    if (state !== states.at(-1)) history.set(object.metadata.name, [...states, state]);
  };
  for (const { apiVersion, plural } of ROUTE_RESOURCES) {
    void api.watch(`/apis/${apiVersion}/namespaces/${namespace}/${plural}`, note, watching.signal);
  }
}

/** Expects that the shard's three services are processes of the release in `root`. */
async function expectRuns(shard: ShardRelease, root: string): Promise<void> {
  const commands = (await shard.pods()).map((pod) =>
    readFileSync(`/proc/${pod.pid()}/cmdline`, "utf8").split("\0").slice(1, 3).join(" "),
  );
  expect(commands.sort()).toEqual(COMPONENTS.map((component) => `${join(root, CLI)} ${component}`));
}

/** Expects that each busy app goes on answering, that the split reaches both shards, and that no request has failed. */
async function expectUnbrokenTraffic(): Promise<void> {
  const [split] = loads;
  const before = { ...split!.result.byApp };
  await Promise.all(loads.map((load) => load.more(20)));
  await waitFor(() => {
    for (const { name } of busy.slice(0, 2))
      expect(split!.result.byApp[name]).toBeGreaterThan(before[name] ?? 0);
  });
  expect(loads.flatMap(({ result }) => result.failures)).toEqual([]);
}

async function expectWakes(app: App): Promise<void> {
  await waitFor(async () => expect([await app.replicas(), await app.pods()]).toEqual([0, []]), PATIENT);
  const { status, headers, json } = await app.request();
  expect([status, headers["x-keda-http-cold-start"], json?.app]).toEqual([200, "true", app.name]);
}

async function splitIsPublished(): Promise<void> {
  await waitFor(async () => {
    const { status } = await sb.kube.get<any>(TRAFFIC_SPLITS, namespace, "split");
    expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Ready", reason: "Published" }));
  });
}

async function servedOnlyBy(app: App, shard: string): Promise<void> {
  await waitFor(() => expect(history.get(app.name)?.at(-1)).toBe(`${shard}: ${shard}`), PATIENT);
}

/** Moves each app to the other shard, by its label. */
async function swap(apps: App[]): Promise<void> {
  await Promise.all(
    apps.map(async (app) => {
      const target = otherThan(await app.owner());
      await app.patch({ metadata: { labels: { pinned: target } } });
      await servedOnlyBy(app, target);
    }),
  );
}

/** Runs `change`, and expects that no route object moved, no HTTPRoute was replaced and no sleeping app woke. */
async function expectUndisturbedBy(change: () => Promise<void>): Promise<void> {
  const snapshot = async () => ({
    owners: structuredClone(Object.fromEntries(history)),
    routes: (await sb.kube.list(HTTP_ROUTES, { namespace })).map(({ metadata }) => metadata.uid),
    // Each change of a Deployment's replicas raises its generation.
    generations: await sb.kubectl(
      "get",
      "deployments",
      ...sleeping.map(({ name }) => name),
      `--namespace=${namespace}`,
      "--output=jsonpath={..metadata.generation}",
    ),
  });
  const before = await snapshot();
  await change();
  await expectUnbrokenTraffic();
  for (const app of [...busy, ...sleeping, ...pooled]) await app.ready();
  await splitIsPublished();
  expect(await snapshot()).toEqual(before);
}

test(
  "the old release serves apps of both kinds, a pool and a split across two shards",
  async () => {
    // The sandbox starts with the current platform. Helm keeps its CRDs, so they are deleted by hand.
    await sb.helm("uninstall", "shardgate", "--namespace=shardgate-system");
    await sb.kubectl("delete", `--filename=${join(ROOT, "charts/platform/files/crds")}`);
    await deployPlatform(OLD_ROOT);
    await sb.kubectl("wait", "--for=condition=Established", "crds", "--all");

    symlinkSync(OLD_ROOT, sb.layout.build(OLD_COMMIT));
    await sb.kubectl("create", "namespace", namespace);
    [blue, green] = await Promise.all([deployShard(OLD_ROOT, "blue"), deployShard(OLD_ROOT, "green")]);
    await expectRuns(blue, OLD_ROOT);
    await expectRuns(green, OLD_ROOT);

    const oneOfEach = (prefix: string, options: Partial<AppOptions> = {}) =>
      KINDS.flatMap((kind) =>
        SHARDS.map((pinned) =>
          createApp(`${prefix}-${pinned}-${kind.toLowerCase()}`, kind, { labels: { pinned }, ...options }),
        ),
      );
    sleeping = await Promise.all(oneOfEach("sleeping"));
    pooled = await Promise.all(Array.from({ length: 12 }, (_, i) => createApp(`pooled-${i}`, KINDS[i % 2])));
    // The pool hashes the Service's name. Only objects that have another name than their Service can show that.
    const aliases = pooled
      .filter(({ resource }) => resource.kind === "HTTPScaledObject")
      .map(({ name }) => {
        const spec = { scaledownPeriod: 10, scaleTargetRef: { name, service: name } };
        return createApp(`alias-of-${name}`, "HTTPScaledObject", { workload: false, spec });
      });
    pooled.push(...(await Promise.all(aliases)));
    expect(new Set(await Promise.all(pooled.map((app) => app.owner())))).toEqual(new Set(SHARDS));

    busy = await Promise.all(oneOfEach("busy"));
    const backends = busy.slice(0, 2).map(({ name }) => ({ name, weight: 1 }));
    await sb.kube.create<any>(TRAFFIC_SPLITS, { metadata: { namespace, name: "split" }, spec: { backends } });
    await splitIsPublished();

    watchOwners();
    await waitFor(() => history.size === busy.length + sleeping.length + pooled.length);
    loads = [busy[0]!, ...busy.slice(2)].map((app) =>
      app.load({ concurrency: 2, intervalMs: 50, method: "POST", body: "x", path: "/?delay=50" }),
    );
    await expectUnbrokenTraffic();
  },
  STEP_TIMEOUT_MS,
);

/** What the pods of `blue` and the old command line showed before the upgrade. */
let oldAdminRoutes: string[];
let oldSeries: string[];
let oldReports: string[];

/** Asks each admin and metrics port for each path in the old code, and lists the answers other than 404. */
async function adminRoutesOf(shard: ShardRelease): Promise<string[]> {
  const paths = new Set(productCode(OLD_ROOT).match(/(?<=")\/[a-z]+\/?(?=")/g));
  const key = `HTTPScaledObject/${namespace}/${busy[0]!.name}`;
  const found: string[] = [];
  for (const pod of await shard.pods()) {
    const { name: component, ports = [] } = pod.object.spec!.containers[0]!;
    for (const { name, containerPort } of ports.filter(({ name }) => /^(admin|metrics)$/.test(name!))) {
      for (const path of paths) {
        const answer = await describeAnswer(pod, containerPort, path.endsWith("/") ? path + key : path);
        found.push(...answer.map((part) => `${component} ${name} ${containerPort} ${path} ${part}`));
      }
    }
  }
  return found;
}

/** The status of a GET, and the fields of its body if that is JSON. It does not wait for a stream to end. */
async function describeAnswer(pod: Pod, port: number, path: string): Promise<string[]> {
  const [response] = await once(get(`${await pod.url(port)}${path}`, { agent: false }), "response");
  const isJson = response.headers["content-type"] === "application/json";
  const fields = isJson ? pathsOf(JSON.parse(Buffer.concat(await response.toArray()).toString())) : [];
  response.destroy();
  return response.statusCode === 404 ? [] : [String(response.statusCode), ...fields];
}

/** Each metric that the shard's pods export, and each label that its series have. */
async function seriesOf(shard: ShardRelease): Promise<string[]> {
  const found: string[] = [];
  for (const pod of await shard.pods()) {
    const text = await pod.metricsText();
    found.push(...(text.match(/(?<=^# TYPE ).*/gm) ?? []));
    for (const [, name, labels] of text.matchAll(/^(\w+)\{(.*)\}/gm)) {
      found.push(...labels!.match(/\w+(?==")/g)!.map((label) => `${name} ${label}`));
    }
  }
  return found;
}

/** The fields of the JSON reports that the command line of the release in `root` prints. */
async function reportsOf(root: string): Promise<string[]> {
  const commands = [
    ["status"],
    ["explain", `${namespace}/${busy[0]!.name}`],
    ["explain", `http://${busy[2]!.host}/`],
    ["plan", "blue", "--values=-"],
    ["drain", "blue", "--dry-run", "--force"],
    ["doctor"],
  ];
  const values = JSON.stringify({ selector: { namespaces: [namespace], labels: "pinned=blue" } });
  const found: string[] = [];
  for (const args of commands) {
    // Exit code 2 means that the report has found a problem, and is no failure of the command.
    const command = [process.execPath, join(root, CLI), ...args, "-o=json", `--kubeconfig=${sb.kubeconfig}`];
    const report = await run("sh", ["-c", '"$@" || [ $? = 2 ]', "sh", ...command], values);
    found.push(...pathsOf(JSON.parse(report), args[0]));
  }
  return found;
}

test(
  "upgrading the platform and one shard fails no request, moves no object and wakes no app",
  async () => {
    oldAdminRoutes = await adminRoutesOf(blue);
    oldSeries = await seriesOf(blue);
    oldReports = await reportsOf(OLD_ROOT);

    await expectUndisturbedBy(async () => {
      await deployPlatform(ROOT);
      await deployShard(ROOT, "blue");
    });
    await expectRuns(blue, ROOT);
    await expectRuns(green, OLD_ROOT);
  },
  STEP_TIMEOUT_MS,
);

test("the upgraded shard answers every admin route as before", async () => {
  expectKept(oldAdminRoutes, await adminRoutesOf(blue), "interceptor admin 9090 /routes/ .generation");
});

test(
  "the reports of both command lines have every JSON field, on the mixed cluster",
  async () => {
    for (const root of [ROOT, OLD_ROOT])
      expectKept(oldReports, await reportsOf(root), "status.shards[].name");
  },
  STEP_TIMEOUT_MS,
);

test(
  "apps that slept through the upgrade wake in both shards",
  async () => {
    await Promise.all(sleeping.map(expectWakes));
    await expectUnbrokenTraffic();
  },
  STEP_TIMEOUT_MS,
);

test(
  "objects move between the old shard and the new, and back, without a failed request",
  async () => {
    const before = structuredClone(history);
    // Both members of the split move, so each release writes its HTTPRoute and each serves the other's.
    for (let move = 0; move < 2; move++) {
      await swap([...busy, ...sleeping]);
      await splitIsPublished();
      await expectUnbrokenTraffic();
      await Promise.all(sleeping.map(expectWakes));
    }
    await expectUnbrokenTraffic();

    for (const { name } of [...busy, ...sleeping]) {
      const home = name.split("-")[1]!;
      const away = otherThan(home);
      const moves = [`${away}: blue,green`, `${away}: ${away}`, `${home}: blue,green`, `${home}: ${home}`];
      expect({ name, states: history.get(name) }).toEqual({ name, states: [...before.get(name)!, ...moves] });
    }
    for (const { name } of pooled) expect(history.get(name)).toEqual(before.get(name));
  },
  STEP_TIMEOUT_MS,
);

test(
  "an Environment leaves a member to the old shard that selects it, and sleeps only once it has them all",
  async () => {
    const preview = await Preview.create(sb, {
      namespace,
      labels: { pinned: "blue" },
      web: { labels: { pinned: "green" } },
      spec: { workloads: WORKLOADS.slice(0, 3) },
    });
    expect(await preview.reports("SplitAcrossShards")).toMatch(/^spec\.routes: shard green /);
    expect((await preview.web.request()).status).toBe(200);
    expect(history.get("web")?.at(-1)).toBe("green: green");

    await swap([preview.web]);
    await preview.reaches("Asleep");
    expect((await preview.web.request()).json).toMatchObject({ next: { next: { app: "db" } } });
    expect(await preview.counts()).toMatchObject(AWAKE);
    await preview.delete();
    await preview.web.remove();
  },
  STEP_TIMEOUT_MS,
);

// A series appears with its first event, so this comes after the new pods have seen claims and cold starts.
test("the upgraded shard exports every metric with its labels", async () => {
  expectKept(oldSeries, await seriesOf(blue), "interceptor_request_count_total route_name");
});

test(
  "the upgraded shard turns compact, and the old one takes it for alive and trades objects with it",
  async () => {
    for (const app of sleeping) await waitFor(async () => (await app.replicas()) === 0, PATIENT);
    await expectUndisturbedBy(async () => {
      blue = await deployShard(ROOT, "blue", { profile: "compact" });
      const timesOf = async () =>
        (await sb.kube.get<any>(LEASES, SYSTEM_NAMESPACE, "shardgate-blue-controller")).spec;
      const since = Date.parse((await timesOf()).renewTime);
      await waitFor(async () => Date.parse((await timesOf()).renewTime) - since > OLD_FAILOVER_MS, PATIENT);
    });
    expect((await green.object()).status?.deadPeers).toEqual([]);
    for (let move = 0; move < 2; move++) await swap(busy);
    await splitIsPublished();
    await expectUnbrokenTraffic();
  },
  STEP_TIMEOUT_MS,
);

test(
  "a rollback to the old release fails no request, moves no object and wakes no app",
  async () => {
    for (const app of sleeping) await waitFor(async () => (await app.replicas()) === 0, PATIENT);
    await expectUndisturbedBy(async () => {
      await sb.helm("rollback", "blue", "1", `--namespace=${blue.namespace}`);
      blue = sb.release("blue", "blue", {});
      await replaced(blue);
    });
    await expectRuns(blue, OLD_ROOT);
    const results = await Promise.all(loads.map((load) => load.stop()));
    expect(results.flatMap(({ failures }) => failures)).toEqual([]);
  },
  STEP_TIMEOUT_MS,
);
