import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { parse } from "yaml";
import { planEnvironment } from "../../../services/cli/init/environment/plan.ts";
import { renderEnvironment } from "../../../services/cli/init/environment/render.ts";
import { environmentSpec } from "../../../shared/api/environment.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { environmentsOf } from "../../../shared/model/environment.ts";
import { seeded } from "../../support/seeded.ts";
import { environment, route, shard } from "./fixtures.ts";

function workload(
  name: string,
  { kind = "Deployment", env = {}, args = [] as string[], replicas = 1, metadata = {} } = {},
) {
  const container = {
    name: "app",
    args,
    env: Object.entries(env).map(([key, value]) => ({ name: key, value })),
  };
  const template = { metadata: { labels: { app: name, all: "yes" } }, spec: { containers: [container] } };
  return { kind, metadata: { namespace: "store", name, ...metadata }, spec: { replicas, template } };
}

function service(name: string, spec = {}) {
  return {
    kind: "Service",
    metadata: { namespace: "store", name },
    spec: { selector: { app: name }, ...spec },
  };
}

function generate(objects: any[], more = {}) {
  const of = (...kinds: string[]) => objects.filter(({ kind }) => kinds.includes(kind));
  const contents = {
    namespace: "store",
    workloads: [...of("StatefulSet"), ...of("Deployment")],
    services: of("Service"),
    routes: of("HTTPScaledObject", "InterceptorRoute"),
    environments: of("Environment"),
    scaledObjects: of("ScaledObject"),
    shards: [shard("a")],
    ...more,
  };
  const text = renderEnvironment(planEnvironment(contents, "preview")).join("\n");
  return { text, manifest: parse(text, { version: "1.1" }), contents };
}

const orderOf = (objects: any[]) =>
  Object.fromEntries(
    generate(objects).manifest.spec.workloads.map(({ name, after = [] }: any) => [name, after]),
  );

const db = [workload("db", { kind: "StatefulSet" }), service("db")];

test("a web app, an API, a worker and a database", () => {
  const { text } = generate([
    workload("web", { env: { API_URL: "http://api:8080/v1" }, replicas: 0 }),
    workload("api", { env: { DATABASE_URL: "postgres://web:s3cret@db/web", ORIGINS: "http://web" } }),
    workload("worker"),
    ...db,
    service("web"),
    service("api"),
    route("web"),
  ]);
  expect(text).toBe(`# The Services and the order are guesses. Check them before you apply this.

apiVersion: shardgate.dev/v1alpha1
kind: Environment
metadata:
  name: preview
  namespace: store
spec:
  routes:
    - web
  workloads:
    - { name: db, kind: StatefulSet, service: db }
    # Its env variable DATABASE_URL names Service db.
    # Its env variable ORIGINS names Service web, but waiting for web would make a cycle.
    - { name: api, service: api, after: [ db ] }
    # Its order is only a guess: StatefulSets start first.
    # No Service selects its pods, so it is not waited for.
    - { name: worker, after: [ db ] }
    # Its env variable API_URL names Service api.
    - { name: web, service: web, after: [ api ] }`);
});

describe("the order", () => {
  const afterOf = (options: object) =>
    orderOf([workload("app", options), workload("api"), service("api")]).app;

  test.each([
    { env: { A: "api:8080" } },
    { env: { A: "HTTP://API/v1" } },
    { env: { A: "api.store" } },
    { env: { A: "x:1,api-0.api.store.svc.cluster.local." } },
    { env: { API_HOST: "api" } },
    { args: ["--upstream", "api"] },
    { args: ["--server=api"] },
  ])("follows %j", (options) => {
    expect(afterOf(options)).toEqual(["api"]);
  });

  test.each([
    { env: { POSTGRES_DB: "api" } },
    { env: { URL: "https://example.com/api" } },
    { env: { URL: "https://api.example.com" } },
    { env: { URL: "http://api.other.svc:80" } },
    { env: { URL: "http://my-api:80" } },
    { env: { URL: "redis://api:password@elsewhere" } },
    { args: ["serve", "api"] },
  ])("does not follow %j", (options) => {
    expect(afterOf(options)).toEqual([]);
  });

  test("without clues is StatefulSets, then the rest, then what has a route object", () => {
    const objects = [workload("web"), service("web"), route("web"), workload("api"), service("api"), ...db];
    expect(orderOf(objects)).toEqual({ db: [], api: ["db"], web: ["api"] });
  });
});

test("a Service that lists other or unready pods does not stand for a workload", () => {
  const { manifest } = generate([
    workload("db"),
    workload("other"),
    service("db", { publishNotReadyAddresses: true }),
    service("all", { selector: { all: "yes" } }),
    service("db-ready", { selector: { app: "db" } }),
  ]);
  expect(manifest.spec.workloads).toEqual([{ name: "db", service: "db-ready" }, { name: "other" }]);
});

test("what is someone else's is left out, with its route object and a comment", () => {
  const owner = { kind: "Cluster", name: "pg\nkind: Secret\u2028a: b", controller: true };
  const { text, manifest } = generate([
    workload("app"),
    ...db,
    workload("web"),
    route("web"),
    environment("older"),
    workload("pg", { metadata: { ownerReferences: [owner] } }),
    workload("queue"),
    route("queue"),
    {
      kind: "ScaledObject",
      metadata: { namespace: "store", name: "lag" },
      spec: { scaleTargetRef: { name: "queue" } },
    },
  ]);
  expect(manifest).toMatchObject({ kind: "Environment" });
  expect(manifest.spec).toEqual({ workloads: [{ name: "app" }] });
  for (const comment of [
    "# StatefulSet db is left out: it is in Environment older.",
    "# HTTPScaledObject web is left out: it is in Environment older.",
    "# Deployment pg is left out: Cluster pg_kind: Secret_a: b controls it",
    "# Deployment queue is left out: your ScaledObject lag scales it.",
    "# HTTPScaledObject queue is left out: its Deployment queue is not listed.",
  ])
    expect(text).toContain(comment);
});

test("it carries what shards select by or, if they cannot be read, the labels that no tool tracks", () => {
  const labels = { team: "shop", extra: "on", "app.kubernetes.io/instance": "release" };
  const objects = [workload("web"), route("web", { labels, annotations: { track: "canary", note: "x" } })];
  const shards = [shard("a", { selector: parseSelector({ labels: "team=shop", annotations: "track" }) })];
  const named = { name: "preview", namespace: "store" };
  expect(generate(objects, { shards }).manifest.metadata).toEqual({
    ...named,
    labels: { team: "shop" },
    annotations: { track: "canary" },
  });
  expect(generate(objects, { shards: undefined }).manifest.metadata).toEqual({
    ...named,
    labels: { team: "shop", extra: "on" },
  });
});

test("it keeps the idle period and the schedule of the Environment that it replaces", () => {
  const spec = { idleAfter: "1h", schedule: { timeZone: "UTC", awake: [{ from: "08:00", to: "18:00" }] } };
  const { manifest } = generate([...db, workload("web"), route("web"), environment("preview", { spec })]);
  expect(manifest.spec).toMatchObject({
    ...spec,
    routes: ["web"],
    workloads: [{ name: "db" }, { name: "web" }],
  });
});

test("a namespace with no workload, or too many, is refused", () => {
  expect(() => generate([])).toThrow("has no Deployment or StatefulSet");
  expect(() => generate(Array.from({ length: 65 }, (_, i) => workload(`w${i}`)))).toThrow("at most 64");
});

test("whatever is there, the manifest is accepted, takes nothing from another Environment and shows no value", async () => {
  // YAML 1.1, which kubectl reads, takes some of these for booleans and numbers unless they are quoted.
  const name = fc.constantFrom("db", "api", "web", "no", "y", "1e3");
  const unique = <T>(arbitrary: fc.Arbitrary<T>, minLength = 0) =>
    fc.uniqueArray(arbitrary, { minLength, selector: ({ kind, metadata }: any) => kind + metadata.name });
  const workloads = fc
    .tuple(name, fc.constantFrom("Deployment", "StatefulSet"), fc.array(name, { maxLength: 3 }), fc.nat(1))
    .map(([own, kind, named, replicas]) =>
      workload(own, {
        kind,
        replicas,
        env: { URLS: named.map((host) => `//u:s3cret@${host}/s3cret`).join() },
      }),
    );
  const services = fc.tuple(name, name).map(([own, app]) => service(own, { selector: { app } }));
  const routes = fc
    .tuple(
      name,
      fc.constantFrom("HTTPScaledObject", "InterceptorRoute"),
      name,
      name,
      fc.constantFrom("Deployment", "StatefulSet", "Rollout"),
    )
    .map(([own, kind, target, serviceName, targetKind]) =>
      route(own, { kind, target: { name: target, kind: targetKind, service: serviceName } }),
    );
  const others = fc
    .tuple(name, fc.array(name, { maxLength: 1 }))
    .map(([own, listed]) =>
      environment("older", { spec: { routes: listed, workloads: [{ name: own, service: own }] } }),
    );
  await fc.assert(
    fc.property(unique(workloads), unique(services), unique(routes), unique(others), (...lists) => {
      const { text, manifest, contents } = generate([workload("free"), ...lists.flat()]);
      manifest.metadata.creationTimestamp = "2030-01-01T00:00:00Z";
      const built = environmentsOf([...contents.environments, manifest], contents.routes);
      expect(environmentSpec.safeParse(manifest.spec).error).toBeUndefined();
      expect(built.at(-1)).toMatchObject({ name: "preview", problem: undefined });
      expect(text).not.toContain("s3cret");
    }),
    seeded(16, 500),
  );
});
