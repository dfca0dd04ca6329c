import { describe, expect, test } from "@jest/globals";
import { buildAll, byMember } from "../../../services/cli/cluster/environments.ts";
import { summarizeObject } from "../../../services/cli/cluster/object-summary.ts";
import { checkObjects } from "../../../services/cli/doctor/objects.ts";
import { findEnvironmentObstacle } from "../../../services/cli/eject/obstacles.ts";
import { activityRows } from "../../../services/cli/explain/activity.ts";
import { explainSelection } from "../../../services/cli/explain/selection.ts";
import { diffAssignments } from "../../../services/cli/reassignment/diff.ts";
import { countApps, listApps } from "../../../services/cli/status/apps.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { parseSelector } from "../../../shared/api/shard.ts";
import { environment, route, shard } from "./fixtures.ts";

function inventory(resources: any[], routes: any[]) {
  const built = buildAll(resources, routes);
  const namespaceLabels = {};
  return {
    namespace: "store",
    objects: routes.map((object) => ({
      object,
      namespaceLabels,
      environment: byMember(built).get(keyOf(object)),
    })),
    environments: built.map((one) => ({ object: one.object, namespaceLabels, environment: one })),
  };
}

describe("a member", () => {
  const { objects, environments } = inventory(
    [environment("preview", { labels: { team: "shop" } })],
    [route("web")],
  );
  const [web] = objects as [(typeof objects)[number]];
  const team = shard("team", { priority: 1, selector: parseSelector({ labels: "team=shop" }) });
  const changes = (before: any[], after: any[]) =>
    diffAssignments([...environments, web], before, after).map(
      ({ effect, name, to }) => `${effect} ${name} ${to}`,
    );

  test("moves with its Environment, whatever its own labels", () => {
    expect(changes([shard("a")], [shard("a"), team])).toEqual(["move preview team", "move web team"]);
    expect(summarizeObject(web, [shard("a"), team])).toMatchObject({
      state: "Moving",
      environment: "preview",
    });
    expect(explainSelection(web, [shard("a"), team])[0]).toMatchObject({ shard: "team", verdict: "wins" });
  });

  test("goes alone to a shard of an older release, which takes no Environment", () => {
    const old = shard("old", { knowsEnvironments: false });
    expect(changes([shard("a")], [old])).toEqual(["orphan preview null", "move web old"]);
    expect(explainSelection(environments[0]!, [old])).toEqual([
      { shard: "old", verdict: "does not select", why: "its release knows no Environments" },
    ]);
  });

  test("cannot be ejected, even by force", () => {
    const models = environments.map((one) => one.environment.model);
    const obstacle = (name: string, known: typeof models | undefined, force: boolean) =>
      findEnvironmentObstacle(parseRoute(route(name)).route!, known, force);
    expect(obstacle("web", models, true)).toContain("belongs to Environment preview");
    expect(obstacle("blog", models, false)).toBeUndefined();
    expect(obstacle("blog", undefined, false)).toContain("you may not list environments");
    expect(obstacle("blog", undefined, true)).toBeUndefined();
  });
});

test("status counts an Environment once with its members, and a workload once with its route objects", () => {
  const all = inventory(
    [environment("preview", { state: "Waking" })],
    [
      route("web", { state: "Waking" }),
      route("shop", { state: "Asleep" }),
      route("admin", { state: "Asleep", target: { name: "shop" } }),
      route("blog", { state: "Paused" }),
      route("released", { labels: { "shardgate.dev/owner": "" } }),
      route("older", { state: "" }),
    ],
  );
  expect(countApps(listApps(all, [shard("a")]))).toEqual({
    Asleep: 1,
    Waking: 1,
    Awake: 0,
    Sleeping: 0,
    Paused: 1,
  });
});

test("doctor warns of Environments that are not Ready or not owned", () => {
  const faulty = environment("faulty");
  faulty.status.conditions = [{ type: "Ready", status: "False", reason: "InvalidSpec", message: "" }];
  const { environments } = inventory(
    [faulty, environment("new", { labels: { "shardgate.dev/owner": "" } })],
    [],
  );
  expect(checkObjects(environments, [shard("a")] as any, "Environment")).toMatchObject([
    { result: "warning", message: "1 Pending: store/new" },
    { result: "warning", message: "1 NotReady: store/faulty" },
  ]);
});

test("explain gives the command, the last request and the time of sleep, and survives a status that is no time", () => {
  const client = {
    method: "GET",
    path: "/cart?key=s3cret",
    userAgent: "curl\u001B[2J",
    address: "203.0.113.7",
  };
  const rows = activityRows(
    {
      state: "Awake",
      since: "yesterday",
      why: "woken by a command",
      override: { goal: "awake", by: "Command", until: "2030-01-31T14:00:00Z" },
      report: {
        open: 0,
        lastRequest: { at: "2030-01-31T11:58:30Z", client },
        sleepsAt: "2030-01-31T14:00:00Z",
        keptAwakeBy: { reason: "Command", message: "a command" },
      },
    },
    Date.parse("2030-01-31T12:00:00Z"),
  );
  expect(rows.map((row) => row.join(" "))).toEqual([
    "State: Awake since yesterday",
    "Why: woken by a command",
    "Command: kept awake until 2030-01-31T14:00:00Z (in 2h)",
    'Last request: 2030-01-31T11:58:30Z (1m30s ago), GET /cart from 203.0.113.7 ("curl_[2J")',
    "Kept awake by: Command: a command",
    "Sleeps at: 2030-01-31T14:00:00Z (in 2h), if no request comes",
  ]);
});
