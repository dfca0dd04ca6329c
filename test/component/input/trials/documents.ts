/** Route objects, splits and values. */
import assert from "node:assert/strict";
import { findIgnoredAnnotation } from "../../../../shared/api/annotations.ts";
import { parseRoute } from "../../../../shared/api/parse-route.ts";
import { interceptorRouteSpec } from "../../../../shared/api/route-resource.ts";
import { trafficSplitSpec } from "../../../../shared/api/traffic-split.ts";
import { loadConfig, parseConfig } from "../../../../shared/config/load.ts";
import { Template } from "../../../../services/interceptor/proxy/waiting-page/template.ts";
import { edge, many, trial } from "./trial.ts";
import { formatRecord } from "../../../../shared/model/last-valid-spec.ts";

const hosts = (count: number) => many(count, (i) => `h${i}.example.com`);
const paths = (count: number) => many(count, (i) => ({ value: `/p${i}` }));

function route(spec: object): void {
  const defaults = {
    target: { service: "shop", port: 80 },
    rules: [{}],
    scalingMetric: { concurrency: { targetValue: 1 } },
  };
  const { route: parsed, problem } = parseRoute({
    kind: "InterceptorRoute",
    metadata: { name: "shop" },
    spec: { ...defaults, ...spec },
  } as any);
  const fault = problem ?? parsed?.scaling.problem;
  if (fault) throw new Error(fault.message);
}
const rule = (fields: object) => route({ rules: [fields] });
const config = (values: object) =>
  parseConfig(JSON.stringify({ selector: { all: true }, ...values }), "blue");

await edge("Hosts of a route object", [512, 60_000], /more than 512 hosts/, (n) => rule({ hosts: hosts(n) }));
await edge("Pairs of host and path", [4096, 60_000], /more than 4096 pairs/, (n) =>
  rule({ paths: paths(n) }),
);
await trial("All pairs written out with their headers", () => {
  const wide = { hosts: hosts(64), paths: paths(64) };
  const headers = many(16, (i) => ({ name: `x-${i}`, value: "v".repeat(4096) }));
  rule({ ...wide, headers: [{ name: "x-track", value: "v".repeat(150) }] });
  assert.throws(() => rule({ ...wide, headers }), /more than 2 MiB/);
  assert.throws(() => route({ rules: many(600, () => wide) }), /more than 2 MiB/);
  assert.throws(
    () => route({ staticRoutes: many(64, () => ({ rules: [wide], response: {} })) }),
    /more than 2 MiB/,
  );
});
await edge("Length of a host", [253, 1e6], /not a host name/, (n) =>
  rule({ hosts: ["a.".repeat(n).slice(0, n - 1) + "a"] }),
);
await edge("Length of a path prefix", [1024, 1e6], /longer than 1024/, (n) =>
  rule({ paths: [{ value: "/a".repeat(n).slice(0, n - 1) + "a" }] }),
);
await edge("Headers of a rule", [16, 60_000], /more than 16 headers/, (n) =>
  rule({ headers: many(n, (i) => ({ name: `x-${i}` })) }),
);
await edge("Length of a header's name", [256, 1e6], /not a header name/, (n) =>
  rule({ headers: [{ name: "x".repeat(n) }] }),
);
await edge("Length of a header's value", [4096, 1e6], /at most 4096/, (n) =>
  rule({ headers: [{ name: "x", value: "v".repeat(n) }] }),
);
await edge("Static routes", [64, 30_000], /more than 64 entries/, (n) =>
  route({ staticRoutes: many(n, () => ({ response: {} })) }),
);
await edge("Inline body of a static response", [32_768, 1e6], /32768 characters/, (n) =>
  interceptorRouteSpec.shape.staticRoutes.parse([{ rules: [{}], response: { body: "b".repeat(n) } }]),
);
await edge("A duration", [576, 1e20], /up to 576h/, (n) => route({ timeouts: { request: `${n}h` } }));
await edge("Window of a request rate", [3600, 2e6], /from 1s to 1h/, (n) =>
  route({ scalingMetric: { requestRate: { targetValue: 1, window: `${n}s`, granularity: "1s" } } }),
);

function annotate(name: string, value: string): void {
  const metadata = { name: "shop", annotations: { [`shardgate.dev/${name}`]: value } };
  const problem = findIgnoredAnnotation({ kind: "InterceptorRoute", metadata } as any, []);
  if (problem) throw new Error(problem.message);
}
await edge("Entries of an ignore list", [64, 30_000], /more than 64 entries/, (n) =>
  annotate("ignore-paths", many(n, (i) => `/p${i}`).join()),
);
await edge("Length of an ignored user agent", [512, 250_000], /at most 512/, (n) =>
  annotate("ignore-user-agents", "u".repeat(n)),
);
await edge("Placeholders of a team's waiting page", [64, 110_000], /refused/, (n) =>
  assert.ok(Template.parse(Buffer.from("{{steps}}".repeat(n))), "refused"),
);

await trial("Last valid spec that outlives a restart", () => {
  const record = (length: number) =>
    formatRecord({ metadata: { name: "shop" } } as any, {
      generation: 1,
      spec: { hosts: ["h".repeat(length)] } as any,
    });
  assert.equal(record(65_536 - record(0)!.length)?.length, 65_536);
  for (const length of [65_537 - record(0)!.length, 1e6]) assert.equal(record(length), undefined);
});
const members = (count: number) => many(count, (i) => ({ name: `m${i}` }));
await edge("Backends of a split", [16, 60_000], /16 items/, (n) =>
  trafficSplitSpec.parse({ backends: members(n) }),
);
await edge("Mirrors of a split", [8, 60_000], /8 items/, (n) =>
  trafficSplitSpec.parse({ backends: members(1), mirrors: members(n) }),
);
await edge("Weight of a backend", [1e6, 2e9], /1000000/, (weight) =>
  trafficSplitSpec.parse({ backends: [{ name: "m", weight }] }),
);

await trial("Size of a config file", () => assert.rejects(loadConfig("/dev/zero"), /larger than 1 MiB/));
await trial("Expansion of YAML aliases", () => {
  const levels = many(30, (i) => `  l${i + 1}: &l${i + 1} [*l${i}, *l${i}, *l${i}]`);
  assert.throws(() => parseConfig(["global:", "  l0: &l0 x", ...levels].join("\n")), /Excessive alias count/);
});
await edge("Length of a shard's name", [40, 1e6], /up to 40/, (n) =>
  config({ shard: { name: "s".repeat(n) } }),
);
await edge("A shard's priority", [1e6, 1e20], /from -1000000 to 1000000/, (priority) =>
  config({ shard: { priority } }),
);
await edge("Trusted hops", [16, 1e20], /from 0 to 16/, (trustedHops) =>
  config({ interceptor: { clients: { trustedHops } } }),
);
await edge("Entries of a default ignore list", [64, 50_000], /at most 64/, (n) =>
  config({ interceptor: { use: { ignorePaths: many(n, (i) => `/p${i}`) } } }),
);
await edge("Namespaces in a list", [256, 20_000], /at most 256/, (n) =>
  config({ selector: { namespaces: many(n, (i) => `n${i}`) } }),
);
await edge("Length of a selector string", [8192, 1e6], /longer than 8192/, (n) =>
  config({ selector: { labels: "a,".repeat(n).slice(0, n - 1) + "a" } }),
);
await edge("Gateways of a shard", [32, 5000], /at most 32/, (n) =>
  config({ gateway: { parentRefs: members(n) } }),
);
await edge("Filters in the route template", [8, 5000], /at most 8/, (n) =>
  config({ gateway: { routeTemplate: { filters: many(n, () => ({ type: "ExtensionRef" })) } } }),
);
