/** Values files as people save them, read by a service and by Helm. */
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "@jest/globals";
import { parse } from "yaml";
import { loadConfig, parseConfig } from "../../../shared/config/load.ts";
import type { Config } from "../../../shared/config/schema.ts";
import { render } from "../../support/chart.ts";

const CLEAN = `shard:
  priority: 10
selector:
  namespaces:
    - team-a
  namespaceSelector:
    matchLabels:
      tenancy: shared
  labels: "tier!=isolated"
  annotations:
    matchExpressions:
      - key: track
        operator: NotIn
        values: [canary]
allowedHosts:
  - "*.example.com"
handover:
  drainPeriod: 90s
`;

const folder = mkdtempSync(join(tmpdir(), "shardgate-values-"));
afterAll(() => rmSync(folder, { recursive: true }));

function asService(contents: string | Buffer): Promise<Config> {
  writeFileSync(join(folder, "values.yaml"), contents);
  return loadConfig(join(folder, "values.yaml"), "blue");
}

/** What the chart's pre-install Job checks, and the pods then read. */
async function throughHelm(contents: string): Promise<Config> {
  const objects = await render(contents);
  const { data } = objects.find(
    ({ kind, metadata }) => kind === "ConfigMap" && metadata.name.endsWith("-config"),
  );
  const config = parseConfig(data["config.yaml"]);
  const { all: _, ...parts } = config.selector.spec;
  expect(objects.find(({ kind }) => kind === "Shard").spec.selector).toEqual(parts);
  return config;
}

function changed(from: string, to: string): string {
  expect(CLEAN).toContain(from);
  return CLEAN.replace(from, to);
}

describe.each([
  ["a service", asService],
  ["Helm", throughHelm],
])("%s", (_, read) => {
  test.each([
    ["a BOM and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
    ["a lone CR after a comment", changed("\n  annotations:", " # web only\r  annotations:")],
    ["trailing spaces, comments and document marks", `# ours\n---\n${CLEAN.replaceAll("\n", "  \n")}...`],
    ["a quoted number and another spelling of a duration", changed("10", '"10"').replace("90s", "1M 30S")],
    ["empty sections", `${CLEAN}redis:\ngateway: {}\ninterceptor:\n  timeouts: ~\n`],
    ["JSON with tabs", JSON.stringify(parse(CLEAN), null, "\t")],
  ])("reads %s as it reads the clean file", async (_name, contents) => {
    expect(await read(contents)).toEqual(parseConfig(CLEAN, "blue"));
  });

  test.each([
    ["a key at the wrong depth", changed("  annotations:", "annotations:"), /annotations/],
    ["a key in the wrong case", changed("namespaceSelector", "namespaceselector"), /namespaceselector/],
    ["a list whose only item is commented out", changed("- team-a", "# - team-a"), /selector.namespaces/],
    [
      "a map whose only entry is commented out",
      changed("tenancy: shared", "# tenancy: shared"),
      /namespaceSelector/,
    ],
    ["a variable that was not set", changed('"tier!=isolated"', '""'), /selector.labels/],
    [
      "an exclusion whose variable was not set",
      changed("!=isolated", "!="),
      /selector.labels: "tier" is compared with an empty/,
    ],
    [
      "an empty exclusion",
      changed("!=isolated", " notin ()"),
      /selector.labels: "tier" is compared with an empty/,
    ],
    ["an exclusion without values", changed("[canary]", "[]"), /selector.annotations: .*at least one value/],
    [
      "a negation that YAML takes for a tag",
      changed('"tier!=isolated"', "!legacy"),
      /put it in quotes|selector.labels/,
    ],
    ["a missing comma", changed("!=isolated", "=web env=prod"), /selector.labels: cannot read/],
    [
      "a wildcard that YAML takes for an alias",
      changed('"*.example.com"', "*.example.com"),
      /in quotes|line 16/,
    ],
    ["a tab as indentation", changed("  priority", "\tpriority"), /line 2/],
    ["a duration without a unit", changed("90s", "90"), /handover.drainPeriod/],
  ])("refuses %s, and names the cause", async (_name, contents, message) => {
    await expect(read(contents)).rejects.toThrow(message);
  });
});

test.each([
  [
    "a first clause that YAML would drop as a tag",
    changed('"tier!=isolated"', "!legacy, tier=web"),
    /line 9: .*put it in quotes/,
  ],
  ["a key given twice", changed("  labels:", "  labels: a=b\n  labels:"), /line 10: .*unique/],
  ["UTF-16", Buffer.from(`\uFEFF${CLEAN}`, "utf16le"), /save it as UTF-8/],
])("a service refuses %s", async (_name, contents, message) => {
  await expect(asService(contents)).rejects.toThrow(message);
});

test("no slip of one character in a selector's keys, and no emptied value, is accepted", () => {
  const slips = [
    ...CLEAN.matchAll(
      /\b(selector|namespaces|namespaceSelector|match\w+|labels|annotations|key|operator|values)(?=:)/g,
    ),
  ].flatMap(({ 0: word, index }) =>
    word
      .split("")
      .flatMap((letter, i) =>
        [
          "",
          letter + letter,
          letter === letter.toUpperCase() ? letter.toLowerCase() : letter.toUpperCase(),
        ].map((slip) => CLEAN.slice(0, index + i) + slip + CLEAN.slice(index + i + 1)),
      ),
  );
  const emptied = (value: any): any[] => [
    null,
    "",
    " ",
    [],
    {},
    [null],
    [""],
    ...Object.keys(typeof value === "object" ? value : {}).flatMap((key) =>
      emptied(value[key]).map((inner) => Object.assign(structuredClone(value), { [key]: inner })),
    ),
  ];
  const blanks = emptied(parse(CLEAN).selector).map((selector) => JSON.stringify({ selector }));
  const accepted = [...slips, ...blanks].flatMap((source) => {
    try {
      return [parseConfig(source, "blue").selector];
    } catch {
      return [];
    }
  });
  expect(slips.length + blanks.length).toBeGreaterThan(300);
  // The one that is read asks for the label with an empty value, which no namespace is likely to have.
  expect(accepted.map(({ namespaceSelector }) => namespaceSelector)).toEqual([
    [{ key: "tenancy", operator: "In", values: [""] }],
  ]);
});
