/** The look that all dashboards share. */
import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import { DataqueryBuilder } from "@grafana/grafana-foundation-sdk/prometheus";
import { PanelBuilder } from "@grafana/grafana-foundation-sdk/timeseries";

export interface Graph {
  readonly title: string;
  readonly description: string;
  /** One of Grafana's unit ids. Without it the values are counts. */
  readonly unit?: "s" | "ops" | "reqps" | "percentunit" | "bytes" | "short";
  /** PromQL by legend. */
  readonly queries: Readonly<Record<string, string>>;
}

export interface Board {
  readonly uid: string;
  readonly title: string;
  readonly description: string;
  /** Queries by variable name. */
  readonly variables: Readonly<Record<string, string>>;
  readonly rows: Readonly<Record<string, readonly Graph[]>>;
}

const TAG = "shardgate";
const DATASOURCE = { type: "prometheus", uid: "${datasource}" };

export function dashboardJson({ uid, title, description, variables, rows }: Board): string {
  const siblings = new dashboard.DashboardLinkBuilder("Shardgate")
    .type(dashboard.DashboardLinkType.Dashboards)
    .tags([TAG])
    .includeVars(true)
    .keepTime(true);
  const board = new dashboard.DashboardBuilder(title)
    .uid(uid)
    .description(description)
    .tags([TAG])
    .refresh("30s")
    .time({ from: "now-1h", to: "now" })
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(siblings)
    .withVariable(
      new dashboard.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"),
    );
  for (const [name, query] of Object.entries(variables)) board.withVariable(variable(name, query));

  let id = 0;
  for (const [heading, graphs] of Object.entries(rows)) {
    board.withRow(new dashboard.RowBuilder(heading).id(++id));
    // A row of more than four graphs takes two lines. The graphs of a line share its 24 columns.
    const half = Math.floor(graphs.length / 2);
    for (const line of graphs.length > 4 ? [graphs.slice(0, half), graphs.slice(half)] : [graphs]) {
      for (const graph of line) board.withPanel(panel(graph, 24 / line.length).id(++id));
    }
  }
  return JSON.stringify(board.build());
}

function variable(name: string, query: string): dashboard.QueryVariableBuilder {
  return new dashboard.QueryVariableBuilder(name)
    .datasource(DATASOURCE)
    .query(query)
    .definition(query)
    .refresh(dashboard.VariableRefresh.OnTimeRangeChanged)
    .sort(dashboard.VariableSort.AlphabeticalAsc)
    .multi(true)
    .includeAll(true)
    .allValue(".+")
    .current({ selected: true, text: ["All"], value: ["$__all"] });
}

function panel({ title, description, unit, queries }: Graph, width: number): PanelBuilder {
  const legend = new common.VizLegendOptionsBuilder()
    .showLegend(true)
    .displayMode(common.LegendDisplayMode.List)
    .placement(common.LegendPlacement.Bottom);
  const tooltip = new common.VizTooltipOptionsBuilder()
    .mode(common.TooltipDisplayMode.Multi)
    .sort(common.SortOrder.Descending);
  const targets = Object.entries(queries).map(([name, expr], i) =>
    new DataqueryBuilder()
      .refId(String.fromCharCode(65 + i))
      .datasource(DATASOURCE)
      .expr(expr)
      .legendFormat(name)
      .range(),
  );
  const graph = new PanelBuilder()
    .title(title)
    .description(description)
    .datasource(DATASOURCE)
    .span(width)
    .height(8)
    .unit(unit ?? "short")
    .min(0)
    .fillOpacity(10)
    .showPoints(common.VisibilityMode.Never)
    .legend(legend)
    .tooltip(tooltip)
    .targets(targets);
  return unit
    ? graph
    : graph.decimals(0).axisSoftMax(2).lineInterpolation(common.LineInterpolation.StepAfter);
}

export function rate(by: string, series: string): string {
  return `sum by (${by}) (rate(${series}[$__rate_interval]))`;
}

export function quantile(share: number, by: string, buckets: string): string {
  return `histogram_quantile(${share}, ${rate(`${by}, le`, buckets)})`;
}
