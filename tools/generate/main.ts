/** Writes the generated files. With `--check` it only lists those that are out of date, and then fails. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { format, resolveConfig } from "prettier";
import { cliReference } from "./cli-reference.ts";
import { crdFiles } from "./crds.ts";
import { apps } from "./dashboards/apps.ts";
import { dashboardJson } from "./dashboards/builders.ts";
import { savings } from "./dashboards/savings.ts";
import { shards } from "./dashboards/shards.ts";
import { metricsReference } from "./metrics-reference.ts";
import {
  chartSchema,
  valuesChoices,
  valuesDefaults,
  valuesDurations,
  valuesFile,
  valuesReference,
} from "./values.ts";

/** Every generated file of the repository, by its path from the root. */
const files: Record<string, string> = {
  "charts/platform/files/dashboards/shardgate-apps.json": dashboardJson(apps),
  "charts/platform/files/dashboards/shardgate-savings.json": dashboardJson(savings),
  "charts/platform/files/dashboards/shardgate-shards.json": dashboardJson(shards),
  "charts/shard/values.schema.json": JSON.stringify(chartSchema(), undefined, 2),
  "charts/shard/values.yaml": valuesFile(),
  "charts/shard/files/defaults.json": JSON.stringify(valuesDefaults(), undefined, 2),
  "charts/shard/files/choices.json": JSON.stringify(valuesChoices(), undefined, 2),
  "charts/shard/files/durations.json": JSON.stringify(valuesDurations(), undefined, 2),
  "docs/reference/values.md": valuesReference(),
  "docs/reference/metrics.md": metricsReference(),
  "docs/reference/cli.md": cliReference(),
  ...crdFiles("charts/platform/files/crds"),
};

const style = await resolveConfig(import.meta.filename);
for (const [name, content] of Object.entries(files)) {
  const path = join(import.meta.dirname, "../..", name);
  const text = await format(content, { ...style, filepath: name });
  if (text === (await readFile(path, "utf8").catch(() => undefined))) continue;
  if (process.argv.includes("--check")) {
    console.error(`${name} is out of date; run "npm run generate"`);
    process.exitCode = 1;
  } else {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
    console.log(`wrote ${name}`);
  }
}
