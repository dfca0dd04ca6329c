/** With SHARDGATE_CRDS set, the real Gateway API schemas judge these. The sandbox's stand-ins accept anything. */
import { beforeAll, expect, test } from "@jest/globals";
import { matchIdsOf } from "../../../services/controller/reconcilers/route/http-routes/chunks.ts";
import { MATCH_LIMITS } from "../../../shared/api/match.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { unique, useSandbox, waitFor, type AppOptions } from "../../support/index.ts";
import { reported } from "../../support/ownership.ts";

const sb = useSandbox();
const suite = unique("large");
const times = <T>(count: number, make: (i: number) => T) => Array.from({ length: count }, (_, i) => make(i));
let namespace: string;

beforeAll(async () => {
  namespace = await sb.namespace("large", { suite });
  // No gateway has this name, which spares the sandbox's Traefik thousands of routers.
  await sb.installShard(suite, {
    selector: { namespaces: [namespace] },
    gateway: { parentRefs: [{ name: "none" }] },
  });
});

const hosts = (count: number) => times(count, (i) => `h${i}.${unique("x")}.example.com`);
const longest = (length: number, i: number) => String(i).padStart(length, "x");
const cases: [string, Partial<AppOptions>, number][] = [
  [
    "the most hosts",
    { spec: { hosts: hosts(MATCH_LIMITS.hosts), pathPrefixes: times(8, (i) => `/p${i}`) } },
    32,
  ],
  [
    "the most paths",
    { spec: { hosts: hosts(1), pathPrefixes: times(MATCH_LIMITS.matches, (i) => `/p${i}`) } },
    32,
  ],
  [
    "the longest name, path and headers",
    {
      name: longest(253, 0),
      spec: {
        hosts: hosts(1),
        pathPrefixes: times(29, (i) => `/${longest(MATCH_LIMITS.path - 1, i)}`),
        headers: times(MATCH_LIMITS.headers, (i) => ({
          name: longest(MATCH_LIMITS.name, i),
          value: longest(MATCH_LIMITS.value, i),
        })),
        scaleTargetRef: { name: "app", service: "app" },
      },
    },
    10,
  ],
  [
    "odd spellings",
    {
      spec: {
        hosts: ["*", "*.Bücher.example.", "10.0.0.1:8080"],
        pathPrefixes: ["a b/", "/ü"],
        headers: [{ name: "a" }, { name: "b", value: "" }],
      },
    },
    2,
  ],
];

test.each(cases)(
  "an object with %s gets HTTPRoutes that the API server accepts",
  async (_name, options, atLeast) => {
    const app = await sb.app({ namespace, workload: false, wait: false, ...options });
    await reported(app, "ServiceNotFound");
    const routes = await app.httpRoutes();
    expect(routes.length).toBeGreaterThanOrEqual(atLeast);
    expect(matchIdsOf(routes).size).toBe(parseRoute(await app.object()).route!.matches.length);

    await app.patch({ spec: { hosts: hosts(1), pathPrefixes: null, headers: null } });
    await waitFor(async () => (await app.httpRoutes()).length === 1);
    await app.delete();
  },
);

test("the heaviest split is accepted", async () => {
  const apps = await Promise.all(times(24, () => sb.app({ namespace, workload: false, wait: false })));
  const members = apps.map(({ name }) => ({ name }));
  const spec = {
    backends: members.slice(0, 16).map((each) => ({ ...each, weight: 1_000_000 })),
    mirrors: members.slice(16),
  };
  await sb.kube.create<any>(TRAFFIC_SPLITS, { metadata: { namespace, name: "heavy" }, spec });
  await sb.kubectl(
    "wait",
    "trafficsplit/heavy",
    "--for=condition=Ready",
    `--namespace=${namespace}`,
    "--timeout=90s",
  );
  await waitFor(async () =>
    expect((await apps[0]!.httpRoutes())[0]?.spec.rules[0].backendRefs).toMatchObject([
      { weight: 1_000_000 },
    ]),
  );
});
