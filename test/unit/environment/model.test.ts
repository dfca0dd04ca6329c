import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { parseSelector } from "../../../shared/api/shard.ts";
import { Store } from "../../../shared/kube/store.ts";
import { describeRequest, sanitizeRequest } from "../../../shared/model/client-request.ts";
import { EnvironmentIndex } from "../../../shared/model/environment-index.ts";
import { environmentsOf } from "../../../shared/model/environment.ts";
import { assign, environmentSubject, subjectOfMember } from "../../../shared/ownership/assign.ts";
import { seeded } from "../../support/seeded.ts";
import { served } from "../scaler/fixtures.ts";
import { environment, WORKLOADS } from "./fixtures.ts";

const route = (name: string, options = {}) =>
  served(name, { workload: name, service: name, ...options }).resource;
const build = (spec = {}, routes = [route("web")]) => environmentsOf([environment(spec)], routes)[0]!;
const names = (keys: readonly string[]) => keys.map((key) => key.split("/").at(-1)).join();

describe("an Environment", () => {
  test("puts each workload after all that it needs, whatever their order and spelling", () => {
    const workloads = [
      { name: " Web ", service: "WEB", after: ["API "] },
      ...WORKLOADS.filter(({ name }) => name !== "web"),
    ];
    const { steps, members, problem } = build({ workloads });
    expect(problem).toBeUndefined();
    expect(steps.map(({ workload, needs }) => `${workload.name}:${names(needs)}`)).toEqual([
      "db:",
      "api:db",
      "web:db,api",
      "worker:db",
    ]);
    expect(members.map(({ needs }) => names(needs))).toEqual(["db,api"]);
  });

  test("starts a listed route object's workload last if it is not listed itself", () => {
    const { steps } = build({ workloads: WORKLOADS.filter(({ name }) => name !== "web") });
    expect(steps.at(-1)).toMatchObject({
      field: "spec.routes[0]",
      service: "web",
      workload: { name: "web" },
    });
    expect(names(steps.at(-1)!.needs)).toBe("db,api");
  });

  test("takes in the route objects that lead to its workloads, with their pauses, commands and periods", () => {
    const annotations = {
      "autoscaling.keda.sh/paused": "true",
      "shardgate.dev/awake-until": "1970-01-01T00:00:01Z",
    };
    const routes = [
      route("web"),
      route("api", { annotations, spec: { scaledownPeriod: 900 } }),
      route("docs"),
      route("sql", { workload: "", service: "db" }),
    ];
    const built = build({ idleAfter: undefined }, routes);
    expect(names(built.members.map(({ key }) => key))).toBe("api,sql,web");
    expect(built).toMatchObject({
      pausedBy: "HTTPScaledObject/store/api",
      commands: [{ goal: "awake", until: 1000 }],
      idleAfterMs: 900_000,
    });
  });

  test.each([
    [
      { workloads: [{ name: "a", service: "a", after: ["a"] }] },
      "spec.workloads[0].after: a after a is a cycle",
    ],
    [{ workloads: [{ name: "a", after: ["b"] }] }, 'spec.workloads[0].after: "b" is not in spec.workloads'],
    [
      { workloads: [{ name: "a" }, { name: "b", after: ["a"] }] },
      "spec.workloads[1].after: nothing shows when a is ready; set spec.workloads[0].service",
    ],
    [
      { workloads: [{ name: "a" }, { name: "a", kind: "StatefulSet" }] },
      "spec.workloads[1].name: spec.workloads[0] is also named a",
    ],
    [{ workloads: [{ name: "../secrets" }] }, "spec.workloads[0]: "],
    [{ workloads: [{ name: "a", service: "a.b" }] }, "spec.workloads[0].service: "],
    [{ routes: ["web", "typo"] }, "spec.routes[1]: there is no HTTPScaledObject"],
    [{ idleAfter: "soon" }, "spec.idleAfter: "],
  ])("with %j is refused by field, and keeps its member", (spec, message) => {
    const { problem, members } = build(spec);
    expect(problem?.message.slice(0, message.length)).toBe(message);
    expect(members).toHaveLength(1);
  });

  test.each([
    [{ routes: [], workloads: [{ name: "db", kind: "statefulset" }] }, "spec.workloads[0]: statefulset db"],
    [{ workloads: [{ name: "other" }] }, "spec.routes[0]: Deployment web"],
  ])("loses what an older one has: %j", (spec, subject) => {
    const younger = environment(spec, { name: "a", creationTimestamp: "2001-01-01T00:00:00Z" });
    const [first, second] = environmentsOf([younger, environment()], [route("web")]);
    expect(first).toMatchObject({ name: "preview", problem: undefined });
    expect(second).toMatchObject({ steps: [], members: [], problem: { reason: "Conflict" } });
    expect(second!.problem!.message).toContain(`${subject} belongs to the older Environment preview`);
  });

  test("is refused just when its dependencies have a cycle", async () => {
    const all = ["a", "b", "c", "d", "e"];
    const property = fc.property(
      fc.array(fc.subarray(all, { maxLength: 2 }), { minLength: 5, maxLength: 5 }),
      (afters) => {
        const workloads = all.map((name, i) => ({ name, service: name, after: afters[i]! }));
        const started: string[] = [];
        for (const _ of all)
          for (const { name, after } of workloads)
            if (after.every((need) => started.includes(need))) started.push(name);
        const { problem, steps } = build({ routes: [], workloads }, []);
        expect(problem === undefined).toBe(new Set(started).size === all.length);
        const isEarly = steps.some(({ needs }, i) =>
          needs.some((key) => steps.findIndex((step) => step.key === key) >= i),
        );
        expect(isEarly).toBe(false);
      },
    );
    await fc.assert(property, seeded(16, 1000));
  });
});

test("the index tells of former members, and keeps an Environment the same object while only its status changes", () => {
  const [environments, objects] = [new Store<any>(), new Store<any>()];
  const index = new EnvironmentIndex(environments, objects);
  const told: string[] = [];
  index.onChange((_key, members) => told.push(names(members)));
  environments.set(environment());
  objects.set(route("web"));
  const built = index.get("HTTPScaledObject/store/web");
  environments.set({ ...environment(), status: { state: "Asleep" } });
  objects.set(route("docs"));
  expect(built).toMatchObject({ name: "preview", problem: undefined });
  expect(index.get("Environment/store/preview")).toBe(built);
  environments.delete("Environment/store/preview");
  expect(index.get("HTTPScaledObject/store/web")).toBeUndefined();
  expect(told).toEqual(["", "web", "web", "web"]);
});

describe("a member's shard", () => {
  const peer = (name: string, labels: string, more = {}): any => ({
    name,
    selector: parseSelector({ labels }),
    priority: 0,
    pool: "",
    createdAt: 0,
    ready: true,
    alive: true,
    knowsEnvironments: true,
    ...more,
  });
  const winner = (peers: any[], member = route("web", { labels: { team: "a" } })) => {
    const resource = environment({}, { labels: { team: "b" } });
    const subject = environmentSubject(resource, environmentsOf([resource], [member])[0]!);
    return assign(subjectOfMember(member, subject, {}, peers), {}, peers).winner;
  };

  test("is its Environment's, whatever its own labels", () =>
    expect(winner([peer("a", "team=a"), peer("b", "team=b")])).toBe("b"));
  test("is its own if no shard selects the Environment", () =>
    expect(winner([peer("a", "team=a")])).toBe("a"));
  test("is its own while a shard that knows no Environments selects it", () =>
    expect(winner([peer("a", "team=a", { knowsEnvironments: false }), peer("b", "team=b")])).toBe("a"));

  test("in a pool is the one that it had before it joined", () => {
    const pool = ["a", "b", "c", "d"].map((name) => peer(name, "team", { pool: "all" }));
    const members = ["one", "two", "three", "four", "five"].map((service) =>
      route("web", { service, labels: { team: "a" } }),
    );
    expect(members.map((member) => winner(pool, member))).toEqual(
      members.map((member) => assign(member, {}, pool).winner),
    );
  });
});

test("a client's text is cut short, loses its query, and is printable", async () => {
  const text = fc.string({ unit: "binary", maxLength: 400, size: "max" });
  const property = fc.property(
    fc.record({ method: text, path: text, userAgent: text, address: text }),
    (request) => {
      const clean = sanitizeRequest({ ...request, path: `${request.path}?token=secret` });
      expect(sanitizeRequest(clean)).toEqual(clean);
      expect(describeRequest(clean)).toMatch(/^[ -~]{0,520}$/);
      expect(clean.path).not.toMatch(/[?]|secret/);
    },
  );
  await fc.assert(property, seeded(16, 300));
});
