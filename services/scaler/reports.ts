import type { Key } from "../../shared/api/meta.ts";
import { APP_REPORT_PATH } from "../../shared/protocol/app-report.ts";
import type { AdminRoutes } from "../../shared/runtime/admin-server.ts";
import { monotonic } from "../../shared/runtime/clock.ts";
import { type AppSummary, reportOf } from "./policy/report.ts";

export type FindSummary = (key: Key) => AppSummary | undefined;

/** Serves AppReports. `leader` gives undefined while this replica does not lead. */
export function reportRoutes(leader: () => FindSummary | undefined): AdminRoutes {
  return {
    [APP_REPORT_PATH]: (request, response) => {
      const find = leader();
      if (!find) return void response.writeHead(503).end("this replica is not the leader\n");
      const [path = ""] = (request.url ?? "").split("?");
      const summary = find(path.slice(APP_REPORT_PATH.length));
      if (!summary) return void response.writeHead(404).end("this shard does not scale that object\n");
      response.writeHead(200, { "content-type": "application/json" });
      response.end(JSON.stringify(reportOf(summary, monotonic(), Date.now())));
    },
  };
}
