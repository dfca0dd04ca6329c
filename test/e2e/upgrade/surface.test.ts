/** Whatever a user could type, write or query in the old release still exists. The old release itself is the list. */
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { parse, parseAllDocuments } from "yaml";
import { createProgram } from "../../../services/cli/program.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import { declaredMetrics } from "../../../tools/generate/metrics-reference.ts";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";
import { BUILD_TIMEOUT_MS, buildOldRelease, callOld, OLD_ROOT } from "./old-release.ts";
import {
  commandsOf,
  expectKept,
  fieldsOf,
  objectsOf,
  productCode,
  readFiles,
  resourcesOf,
} from "./surface.ts";

beforeAll(buildOldRelease, BUILD_TIMEOUT_MS);

/** Reads both releases in the same way, and expects the current one to have all that the old one has. */
async function expectKeptBy(read: (root: string) => string[] | Promise<string[]>, sample: string) {
  expectKept(await read(OLD_ROOT), await read(ROOT), sample);
}

const matches = (text: string, pattern: RegExp): string[] => text.match(pattern) ?? [];

describe("the command line", () => {
  test("has every command, argument and flag", async () => {
    const old = await import(join(OLD_ROOT, "dist/services/cli/program.js"));
    expectKept(commandsOf(old.createProgram()), commandsOf(createProgram()), "shardgate drain --dry-run");
  });

  test("has every flag of the sandbox", async () => {
    const flags = async (...args: string[]) =>
      matches(await run(process.execPath, [...args, "--help"]), /(?<= )--?[a-z][-a-z]*/g);
    expectKept(
      await flags(join(OLD_ROOT, "dist/deploy/sandbox/main.js")),
      await flags(join(ROOT, "bin/shardgate.js"), "sandbox"),
      "--detach",
    );
  });
});

describe("the charts", () => {
  async function render(root: string, chart: string, ...args: string[]): Promise<any[]> {
    const yaml = await run("helm", ["template", "blue", join(root, "charts", chart), ...args]);
    return parseAllDocuments(yaml).flatMap((document) => document.toJS() ?? []);
  }

  test.each([
    ["shard", "values.scaling.mode = keda"],
    ["platform", "values.redis.enabled: boolean"],
  ])("the %s chart has every value, with its types and choices", async (chart, sample) => {
    await expectKeptBy((root) => {
      const [schema] = readFiles(root, `charts/${chart}/values.schema.json`);
      return fieldsOf(JSON.parse(schema!), "values");
    }, sample);
  });

  test("the shard chart and the services accept the old values files, over the old defaults", async () => {
    const files = globSync("deploy/{examples/*-shard.yaml,sandbox/shards/*.yaml}", { cwd: OLD_ROOT });
    expect(files).toContain("deploy/examples/pool-shard.yaml");
    for (const file of files) {
      const selects = "selector" in parse(readFileSync(join(OLD_ROOT, file), "utf8"));
      const values = [
        ...["charts/shard/values.yaml", file].map((path) => `--values=${join(OLD_ROOT, path)}`),
        ...(selects ? [] : ["--set=selector.all=true"]),
      ];
      // The old chart's config file counts too, since a user may change only the image.
      for (const root of [ROOT, OLD_ROOT]) {
        const objects = await render(root, "shard", ...values);
        const { data } = objects.find(({ metadata }) => metadata.name === "shardgate-blue-config");
        expect(parseConfig(data["config.yaml"], "unnamed").shard.name).toBe("blue");
      }
    }
  });

  test.each([
    [
      "shard",
      "Service/shardgate-blue-proxy port https 8443",
      [
        "selector.namespaceSelector=tenancy=shared,gateway.parentRefs[0].name=shared",
        "interceptor.tls.enabled=true,interceptor.tls.secrets[0]=certificate,interceptor.autoscaling.enabled=true",
        "networkPolicy.enabled=true,serviceMonitor.enabled=true,installer.serviceAccount=ci/helm",
      ],
    ],
    [
      "platform",
      "PrometheusRule/shardgate",
      [
        "gateway.enabled=true,gateway.className=traefik,redis.enabled=true",
        "monitoring.dashboards.enabled=true,monitoring.alerts.enabled=true",
      ],
    ],
  ])("from the old defaults, the %s chart renders every object, key and port", async (chart, sample, set) => {
    const values = [`--values=${join(OLD_ROOT, "charts", chart, "values.yaml")}`, `--set=${set.join()}`];
    await expectKeptBy(async (root) => objectsOf(await render(root, chart, ...values)), sample);
  });

  test("the CRDs have every name, column and field", async () => {
    await expectKeptBy(resourcesOf, "shardgate.dev/v1alpha1 TrafficSplit.spec.backends[].weight: integer");
  });

  test("the platform chart has every alert and dashboard", async () => {
    await expectKeptBy((root) => {
      const [rules] = readFiles(root, "charts/platform/files/*.rules.yaml");
      const dashboards = readFiles(root, "charts/platform/files/dashboards/*.json");
      return [...matches(rules!, /(?<=alert: )\w+/g), ...dashboards.map((text) => JSON.parse(text).uid)];
    }, "ShardgateShardDead");
  });
});

describe("the services", () => {
  let oldCode: string;
  let code: string;
  beforeAll(() => {
    oldCode = productCode(OLD_ROOT);
    code = productCode(ROOT);
  });

  /** The words that the current code has as a string or as an object's key. */
  const currentWords = () => matches(code, /(?<=")\w+(?=")|\b\w+(?=: )/g);

  test("know every label and annotation key", () => {
    const key = /[a-z.]*(shardgate\.dev|keda\.sh)\/[-a-z0-9]*/g;
    expectKept(matches(oldCode, key), matches(code, key), "shardgate.dev/owner");
  });

  test("know every condition type, and every reason of a condition or an Event", () => {
    // The old release has no list of reasons, so each capitalised string in its code counts as one, except these.
    const otherWords = [
      "All CRDs Cluster Conditions Leaders Objects Pods Redis Route Selector Shards",
      "Connection Continue Date Host Status LoadStreamError ReplyError SyntaxError",
      "DoesNotExist Exists Gt In Lt NotIn None Same Unknown",
    ].flatMap((line) => line.split(" "));
    const reasons = matches(oldCode, /(?<=")[A-Z]\w*[a-z]\w*(?=")/g).filter(
      (word) => !otherWords.includes(word),
    );
    expectKept(reasons, currentWords(), "HandoverStuck");
  });

  test("count refused requests under every reason", async () => {
    const { REFUSALS } = await import(join(OLD_ROOT, "dist/services/interceptor/pipeline/refusals.js"));
    expectKept(Object.keys(REFUSALS), currentWords(), "readiness_timeout");
  });

  test("declare every metric, with its type and labels", async () => {
    const flatten = (services: ReturnType<typeof declaredMetrics>) =>
      services.flatMap(([service, metrics]) =>
        metrics.flatMap(({ name, type, labelNames }) =>
          [type, ...labelNames].map((part) => `${service} ${name} ${part}`),
        ),
      );
    expectKept(
      flatten(await callOld("scripts/metrics-reference.ts", "declaredMetrics")),
      flatten(declaredMetrics()),
      "Controller shardgate_queue_depth state",
    );
  });

  test("answer every call of KEDA's", async () => {
    await expectKeptBy(
      (root) => matches(readFiles(root, "services/**/*.proto").join(""), /(?<=rpc )\w+/g),
      "StreamIsActive",
    );
  });
});
