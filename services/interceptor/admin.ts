import { isMirrorIn, type Splits } from "../../shared/model/splits.ts";
import { FRONT_PORTS_PATH } from "../../shared/protocol/front-ports.ts";
import { LOAD_PATH } from "../../shared/protocol/load-stream.ts";
import { ROUTE_REPORT_PATH, type RouteReport } from "../../shared/protocol/route-report.ts";
import type { AdminHandler, AdminRoutes } from "../../shared/runtime/admin-server.ts";
import type { DepartedMatch } from "./control/relay/departures.ts";
import { DEPARTURES_PATH } from "./control/relay/siblings.ts";
import type { Router } from "./control/router.ts";
import type { LoadReporter } from "./stats/load-reporter.ts";

/** Serves the departures to the shard's interceptors that start later. */
export function departureRoutes(departures: () => DepartedMatch[]): AdminRoutes {
  return { [DEPARTURES_PATH]: answerWith(departures) };
}

/** Tells the controller for which front slices it may list this interceptor. */
export function frontPortRoutes(readyPorts: () => number[]): AdminRoutes {
  return { [FRONT_PORTS_PATH]: answerWith(readyPorts) };
}

function answerWith(read: () => unknown): AdminHandler {
  return (_request, response) =>
    void response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(read()));
}

/** Serves the load stream to the scalers, and route reports to the controller. */
export function adminRoutes(router: Router, splits: Splits, loadReporter: LoadReporter): AdminRoutes {
  return {
    [LOAD_PATH]: (_request, response) => loadReporter.serve(response),
    [ROUTE_REPORT_PATH]: ({ url = "" }, response) => {
      const key = url.slice(ROUTE_REPORT_PATH.length).split("?", 1)[0]!;
      const route = router.routes.get(key);
      if (route === undefined) return void response.writeHead(404).end("not served\n");
      const split = splits.of(key);
      const report: RouteReport = {
        uid: route.object.uid,
        generation: route.object.generation,
        split: split?.id,
        mirror: isMirrorIn(split, key) || undefined,
        open: route.load.allOpen,
        idleMs: Math.round(route.load.allIdleMs),
      };
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(report));
    },
  };
}
