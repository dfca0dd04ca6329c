import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { ROOT } from "../../tools/sandbox/layout.ts";

export const MONITORING = join(ROOT, "charts/platform/files");

/** As they are shipped. */
export const dashboards: any[] = readdirSync(join(MONITORING, "dashboards")).map((file) =>
  JSON.parse(readFileSync(join(MONITORING, "dashboards", file), "utf8")),
);

export const panelQueries: { panel: string; expr: string }[] = dashboards.flatMap(({ title, panels }) =>
  panels.flatMap((panel: any) =>
    (panel.targets ?? []).map(({ expr }: any) => ({ panel: `${title} / ${panel.title}`, expr })),
  ),
);

export const alerts: { alert: string; expr: string }[] = parse(
  readFileSync(join(MONITORING, "shardgate.rules.yaml"), "utf8"),
).groups[0].rules;

/** Puts values in place of a query's variables, as Grafana does. */
export function interpolate(expr: string, variables: Record<string, string>): string {
  return expr.replaceAll(/\$\{(\w+)\}|\$(\w+)/g, (text, braced, bare) => variables[braced ?? bare] ?? text);
}
