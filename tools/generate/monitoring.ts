import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { apps } from "./dashboards/apps.ts";
import { buildDashboard } from "./dashboards/builders.ts";
import { shards } from "./dashboards/shards.ts";

const RULES = "shardgate.rules.yaml";

/** The dashboards as JSON, and the platform chart's copies of them and of the rules: a chart can read only its own files. */
export async function monitoringFiles(): Promise<[path: string, text: string][]> {
  const rules = await readFile(join(import.meta.dirname, "../../deploy/monitoring", RULES), "utf8");
  const dashboards = [shards, apps].flatMap((board) =>
    ["deploy/monitoring", "charts/platform/files"].map((folder): [string, string] => [
      `${folder}/dashboards/${board.uid}.json`,
      JSON.stringify(buildDashboard(board)),
    ]),
  );
  const notice = "# Copied by `npm run generate` from deploy/monitoring.";
  return [...dashboards, [`charts/platform/files/${RULES}`, `${notice}\n${rules}`]];
}
