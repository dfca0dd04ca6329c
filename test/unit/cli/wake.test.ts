import { describe, expect, test } from "@jest/globals";
import { APP_RESOURCES, parseTarget } from "../../../services/cli/cluster/target.ts";
import { readyServicesOf } from "../../../services/cli/cluster/workloads.ts";
import { parseDurationOption } from "../../../services/cli/options.ts";
import { sleepProgress, wakeProgress } from "../../../services/cli/wake/progress.ts";
import { findRefusal, findRewake } from "../../../services/cli/wake/refusal.ts";
import { resolveApp } from "../../../services/cli/wake/resolve.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import { environment, route, shard } from "./fixtures.ts";

const PAUSED = { "autoscaling.keda.sh/paused": "true" };
const UNOWNED = { "shardgate.dev/owner": "" };

function resolve(spelled: string, objects: any[], scaledObjects: any[] = []) {
  const environments = objects.filter(({ kind }) => kind === "Environment");
  const routes = objects.filter(({ kind }) => kind !== "Environment");
  const wanted = parseTarget(spelled, [], APP_RESOURCES).object!;
  return resolveApp(wanted, { routes, environments }, { shards: undefined, scaledObjects })!;
}

const carriers = (spelled: string, objects: any[]) => resolve(spelled, objects).carriers.map(keyOf);

test.each([
  ["2d", 172_800_000],
  [" 1D 12h ", 129_600_000],
  ["0.5d", 43_200_000],
  ["=90s", 90_000],
  ["0", 0],
])("the duration %j is %d ms", (text, ms) => {
  expect(parseDurationOption(text)).toBe(ms);
});

test.each(["2", "d", "-1d", "25d", "2days", ""])("%j is no duration", (text) => {
  expect(() => parseDurationOption(text)).toThrow("such as 30s, 1h30m or 2d");
});

test("a Service that publishes unready addresses is ready only once its pod passes its probe", () => {
  const metadata = { name: "db-1", labels: { "kubernetes.io/service-name": "db" } };
  const readyWith = (serving: boolean) => [
    ...readyServicesOf(
      [],
      [
        {
          metadata,
          addressType: "IPv4",
          endpoints: [{ addresses: ["10.0.0.1"], conditions: { ready: true, serving } }],
        },
      ],
    ),
  ];
  expect([readyWith(false), readyWith(true)]).toEqual([[], ["db"]]);
});

describe("a command", () => {
  test.each(["preview", "env/preview", "Environments.shardgate.dev/preview", "web", "httpso/web"])(
    "for %s goes on the Environment, and clears its members",
    (spelled) => {
      const app = resolve(spelled, [environment("preview"), route("web"), route("blog")]);
      expect(app.carriers.map(keyOf)).toEqual(["Environment/store/preview"]);
      expect(app.routes.map(keyOf)).toEqual(["HTTPScaledObject/store/web"]);
    },
  );

  test("for a name that an Environment shares with its member goes on the Environment", () => {
    expect(carriers("web", [environment("web"), route("web")])).toEqual(["Environment/store/web"]);
  });

  test("for a name that unrelated objects share needs a kind", () => {
    const objects = [environment("blog"), route("web"), route("blog")];
    expect(() => resolve("blog", objects)).toThrow("write environment/blog or httpscaledobject/blog");
    expect(carriers("httpso/blog", objects)).toEqual(["HTTPScaledObject/store/blog"]);
  });

  test.each(["shop", "admin", "extra"])("for %s goes on every route object of the App", (name) => {
    const objects = [
      route("shop"),
      route("admin", { target: { name: "shop" } }),
      route("extra", { kind: "InterceptorRoute", target: { service: "shop" } }),
      route("blog"),
    ];
    expect(resolve(name, objects).carriers).toEqual(objects.slice(0, 3));
  });

  test("for a member of a refused Environment goes on the member, which stands alone", () => {
    const app = resolve("web", [environment("preview", { spec: { routes: ["web", "gone"] } }), route("web")]);
    expect(app.carriers.map(keyOf)).toEqual(["HTTPScaledObject/store/web"]);
    expect(app.inactiveEnvironment?.model.name).toBe("preview");
  });

  test("is not refused for the malformed command that it replaces", () => {
    const annotations = { "shardgate.dev/awake-until": "soon" };
    const objects = [environment("preview", { annotations }), route("web"), route("blog", { annotations })];
    for (const name of ["preview", "blog"])
      expect(findRefusal(resolve(name, objects), "asleep", [shard("a")])).toBeUndefined();
  });
});

describe("a command that would do nothing is refused", () => {
  const annotated = (name: string) => [route("x", { annotations: { [name]: "true" } })];
  test.each([
    [
      "remove the annotation autoscaling.keda.sh/paused from HTTPScaledObject x",
      [route("x", { annotations: PAUSED })],
    ],
    ["paused from Environment x", [environment("x", { annotations: PAUSED }), route("web")]],
    [
      "paused-replicas from HTTPScaledObject web",
      [environment("x"), route("web", { annotations: { "autoscaling.keda.sh/paused-replicas": "0" } })],
    ],
    ["it is refused (spec.routes[0]", [environment("x")]],
    ["opted out", annotated("httpscaledobject.keda.sh/skip-scaledobject-creation")],
    ["names no workload", [route("x", { kind: "InterceptorRoute" })]],
    ["its spec is not valid", [route("x", { spec: { hosts: ["not a host"] } })]],
    ["no shard owns it", [route("x", { labels: UNOWNED })]],
    ["no shard owns it", [environment("x", { labels: UNOWNED }), route("web")]],
    [
      "shard old runs a release without wake and sleep; upgrade",
      [route("x", { labels: { "shardgate.dev/owner": "old" } })],
    ],
  ])("%s", (message, objects) => {
    const shards = [shard("a"), shard("old", { knowsEnvironments: false })];
    for (const goal of ["awake", "asleep"] as const)
      expect(findRefusal(resolve("x", objects), goal, shards)?.message).toContain(message);
  });

  test.each([
    ["paused-scale-out", "awake", "asleep"],
    ["paused-scale-in", "asleep", "awake"],
  ] as const)("%s stops only the goal %s", (name, refused, allowed) => {
    const app = resolve("x", annotated(`autoscaling.keda.sh/${name}`));
    expect(findRefusal(app, refused, [shard("a")])?.message).toContain(name);
    expect(findRefusal(app, allowed, [shard("a")])).toBeUndefined();
  });

  test("if the shard reports a fault that keeps it from scaling", () => {
    const objects = [environment("x"), route("web"), route("blog")];
    for (const { status } of objects)
      status.conditions = [
        { type: "Ready", status: "False", reason: "WorkloadNotFound", message: "create it" },
      ];
    const refusal = (name: string, goal: "awake" | "asleep") =>
      findRefusal(resolve(name, objects), goal, [shard("a")])?.message;
    expect([refusal("blog", "awake"), refusal("x", "asleep"), refusal("x", "awake")]).toEqual([
      "WorkloadNotFound: create it",
      "WorkloadNotFound: create it",
      undefined,
    ]);
  });

  test.each([
    ["ScaledByScaledObject", true],
    ["ScaleRefused", false],
  ])("to sleep, for an Environment that reports %s: %s", (reason, isRefused) => {
    const objects = [environment("x"), route("web")];
    objects[0].status.conditions = [{ type: "Ready", status: "False", reason, message: "why" }];
    expect(findRefusal(resolve("x", objects), "asleep", [shard("a")]) !== undefined).toBe(isRefused);
  });

  test("if the user's ScaledObject scales the workload", () => {
    const own = { metadata: { namespace: "store", name: "own" }, spec: { scaleTargetRef: { name: "x" } } };
    expect(findRefusal(resolve("x", [route("x")], [own]), "awake", [shard("a")])?.message).toContain(
      "ScaledObject own",
    );
  });

  test("for a tenant, who cannot read the shards, if the owner reports no state", () => {
    const refusal = (state: string) => findRefusal(resolve("x", [route("x", { state })]), "awake", undefined);
    expect(refusal("")?.message).toContain("no Awake condition");
    expect(refusal("Asleep")).toBeUndefined();
  });
});

test("an awake window or a minimum wakes the app again", () => {
  const schedule = { timeZone: "Europe/Berlin", awake: [{ from: "08:00", to: "18:00" }] };
  const scheduled = resolve("x", [environment("x", { spec: { schedule } }), route("web")]);
  expect(findRewake(scheduled, Date.parse("2030-01-31T07:00:00Z"))).toContain("awake window");
  expect(findRewake(scheduled, Date.parse("2030-01-31T17:00:00Z"))).toBeUndefined();
  expect(findRewake(resolve("x", [route("x", { spec: { replicas: { min: 2 } } })]), 0)).toContain(
    "minimum of 2",
  );
});

test("an Environment is not woken by a member's minimum, but by having nothing that could wake it", () => {
  const web = route("web", { spec: { replicas: { min: 2 } } });
  expect(findRewake(resolve("x", [environment("x"), web]), 0)).toBeUndefined();
  expect(findRewake(resolve("x", [environment("x", { spec: { routes: [] } })]), 0)).toContain(
    "no route object",
  );
});

describe("waiting", () => {
  function observe(state: string, ready: string[], counts: number[], web = route("web")) {
    const app = resolve("x", [environment("x", { state }), web]);
    const replicas = new Map(app.steps.map(({ key }, i) => [key, counts[i]]));
    return [app, { readyServices: new Set(ready), replicas }] as const;
  }

  test.each([
    ["the first step", "Waking", [], [1, 0], ["Starting", "Waiting"], "StatefulSet db is not ready"],
    ["the second step", "Waking", ["db"], [1, 1], ["Ready", "Starting"], "Deployment web is not ready"],
    ["a stale Awake with old pods", "Awake", ["db", "web"], [1, 0], ["Ready", "Starting"], "Deployment web"],
    [
      "a sleep that has just begun",
      "Sleeping",
      ["db", "web"],
      [1, 1],
      ["Ready", "Ready"],
      "its state is Sleeping",
    ],
  ])("for a wake-up goes on through %s", (_, state, ready, counts, states, outstanding) => {
    expect(wakeProgress(...observe(state, ready, counts))).toMatchObject({
      steps: states.map((one) => ({ state: one })),
      outstanding: expect.stringContaining(outstanding),
    });
  });

  test("for a wake-up ends when the steps, the state and the route objects all say so", () => {
    const web = route("web");
    expect(wakeProgress(...observe("Awake", ["db", "web"], [1, 1], web)).outstanding).toBeUndefined();
    web.status.conditions = [{ type: "Ready", status: "False", reason: "RouteRefused", message: "no" }];
    expect(wakeProgress(...observe("Awake", ["db", "web"], [1, 1], web)).outstanding).toContain(
      "RouteRefused",
    );
  });

  test("for a wake-up passes over a workload that was at zero already, but not one with a saved count", () => {
    const resource = environment("x", {
      spec: { routes: [], workloads: [{ name: "spare", service: "spare" }] },
    });
    const app = resolve("x", [resource]);
    const workloads = { readyServices: new Set<string>(), replicas: new Map([[app.steps[0]!.key, 0]]) };
    expect(wakeProgress(app, workloads).outstanding).toBeUndefined();
    resource.status.savedReplicas = [
      { apiVersion: "apps/v1", kind: "Deployment", name: "spare", replicas: 2 },
    ];
    expect(wakeProgress(app, workloads).outstanding).toContain("Deployment spare is not ready");
  });

  test.each([
    ["Asleep", [1, 0], "still running: StatefulSet db"],
    ["Sleeping", [0, 0], "its state is Sleeping"],
    ["Asleep", [0, 0], undefined],
  ])("for a sleep in state %s with counts %j leaves %s", (state, counts, outstanding) => {
    expect(sleepProgress(...observe(state, [], counts)).outstanding).toBe(outstanding);
  });
});
