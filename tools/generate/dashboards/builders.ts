/** The look that all dashboards share. */
import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import { DataqueryBuilder, PromQueryFormat } from "@grafana/grafana-foundation-sdk/prometheus";
import * as stat from "@grafana/grafana-foundation-sdk/stat";
import * as table from "@grafana/grafana-foundation-sdk/table";
import { PanelBuilder } from "@grafana/grafana-foundation-sdk/timeseries";

/** One of Grafana's unit ids. */
type Unit = "s" | "ops" | "reqps" | "percentunit" | "bytes" | "short";

export interface Graph {
  readonly title: string;
  readonly description: string;
  /** Without it the values are counts. */
  readonly unit?: Unit;
  /** PromQL by legend. */
  readonly queries: Readonly<Record<string, string>>;
}

/** The result of a query at the end of the dashboard's time range. */
export interface Figure {
  readonly query: string;
  readonly unit?: Unit;
  /** What stands in place of a value that the query does not give. */
  readonly absent: string;
}

export interface Stat extends Figure {
  readonly title: string;
  readonly description: string;
}

/** Has a row for each set of labels. Its queries must all give the same labels. */
export interface Table {
  readonly title: string;
  readonly description: string;
  /** Headings by label. */
  readonly labels: Readonly<Record<string, string>>;
  /** By heading. The rows are sorted by the first, from the highest. */
  readonly columns: Readonly<Record<string, Figure>>;
}

/** A variable that the user types. */
export interface Input {
  readonly label: string;
  readonly value: string;
}

export interface Board {
  readonly uid: string;
  readonly title: string;
  readonly description: string;
  /** Queries by variable name. */
  readonly variables: Readonly<Record<string, string>>;
  readonly inputs?: Readonly<Record<string, Input>>;
  /** Makes it a report on this much time, such as `7d`, which does not refresh by itself. */
  readonly period?: string;
  readonly rows: Readonly<Record<string, readonly (Graph | Stat | Table)[]>>;
}

const TAG = "shardgate";
const DATASOURCE = { type: "prometheus", uid: "${datasource}" };

export function dashboardJson({
  uid,
  title,
  description,
  variables,
  inputs = {},
  period,
  rows,
}: Board): string {
  const siblings = new dashboard.DashboardLinkBuilder("Shardgate")
    .type(dashboard.DashboardLinkType.Dashboards)
    .tags([TAG])
    .includeVars(true)
    .keepTime(true);
  const board = new dashboard.DashboardBuilder(title)
    .uid(uid)
    .description(description)
    .tags([TAG])
    .refresh(period ? "" : "30s")
    .time({ from: `now-${period ?? "1h"}`, to: "now" })
    .tooltip(dashboard.DashboardCursorSync.Crosshair)
    .link(siblings)
    .withVariable(
      new dashboard.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"),
    );
  for (const [name, query] of Object.entries(variables)) board.withVariable(variable(name, query));
  for (const [name, { label, value }] of Object.entries(inputs)) {
    const input = new dashboard.TextBoxVariableBuilder(name).label(label).defaultValue(value);
    board.withVariable(input.current({ text: value, value }));
  }

  let id = 0;
  for (const [heading, panels] of Object.entries(rows)) {
    board.withRow(new dashboard.RowBuilder(heading).id(++id));
    // A row of more than four panels takes two lines. The panels of a line share its 24 columns.
    const half = Math.floor(panels.length / 2);
    for (const line of panels.length > 4 ? [panels.slice(0, half), panels.slice(half)] : [panels]) {
      for (const one of line) {
        const panel =
          "queries" in one ? graphPanel(one) : "columns" in one ? tablePanel(one) : statPanel(one);
        panel.title(one.title).description(one.description).datasource(DATASOURCE);
        board.withPanel(panel.span(24 / line.length).id(++id));
      }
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

function target(expr: string, index: number): DataqueryBuilder {
  return new DataqueryBuilder().refId(refId(index)).datasource(DATASOURCE).expr(expr);
}

function refId(index: number): string {
  return String.fromCharCode(65 + index);
}

function statPanel({ query, unit, absent }: Stat): stat.PanelBuilder {
  return new stat.PanelBuilder()
    .height(4)
    .unit(unit ?? "short")
    .noValue(absent)
    .colorMode(common.BigValueColorMode.None)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]))
    .targets([target(query, 0).instant()]);
}

function tablePanel({ labels, columns }: Table): table.PanelBuilder {
  const headings = Object.keys(columns);
  // Grafana adds the query's letter to the name of the values' field, but only if there are several queries.
  const fields = headings.map((heading, i) => [
    headings.length > 1 ? `Value #${refId(i)}` : "Value",
    heading,
  ]);
  const renameByName = { ...labels, ...Object.fromEntries(fields) } as Record<string, string>;
  const indexByName = Object.fromEntries(Object.keys(renameByName).map((field, i) => [field, i]));
  const panel = new table.PanelBuilder()
    .height(10)
    .targets(
      Object.values(columns).map(({ query }, i) => target(query, i).instant().format(PromQueryFormat.Table)),
    )
    .withTransformation({ id: "merge", options: {} })
    .withTransformation({
      id: "organize",
      options: { excludeByName: { Time: true }, indexByName, renameByName },
    })
    .sortBy([new common.TableSortByFieldStateBuilder().displayName(headings[0] ?? "").desc(true)]);
  for (const [heading, { unit = "short", absent }] of Object.entries(columns)) {
    panel.overrideByName(heading, [
      { id: "unit", value: unit },
      { id: "noValue", value: absent },
    ]);
  }
  return panel;
}

function graphPanel({ unit, queries }: Graph): PanelBuilder {
  const legend = new common.VizLegendOptionsBuilder()
    .showLegend(true)
    .displayMode(common.LegendDisplayMode.List)
    .placement(common.LegendPlacement.Bottom);
  const tooltip = new common.VizTooltipOptionsBuilder()
    .mode(common.TooltipDisplayMode.Multi)
    .sort(common.SortOrder.Descending);
  const targets = Object.entries(queries).map(([name, expr], i) =>
    target(expr, i).legendFormat(name).range(),
  );
  const graph = new PanelBuilder()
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
