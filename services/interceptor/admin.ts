import { LOAD_PATH } from "../../shared/protocol/load-stream.ts";
import type { AdminRoutes } from "../../shared/runtime/admin-server.ts";
import type { Splits } from "../../shared/model/splits.ts";
import type { LoadReporter } from "./stats/load-reporter.ts";
import type { Router } from "./control/router.ts";

const ROUTES_PATH = "/routes/";

/** What the shard's other services ask: the scalers for load, the controller for one route object's state. */
export function adminRoutes(router: Router, splits: Splits, meter: LoadReporter): AdminRoutes {
  return {
    [LOAD_PATH]: (_request, response) => meter.serve(response),
    [ROUTES_PATH]: ({ url = "" }, response) => {
      const key = url.slice(ROUTES_PATH.length).split("?", 1)[0]!;
      const route = router.routes.get(key);
      if (route === undefined) return void response.writeHead(404).end("not served\n");
      const { uid, generation } = route.object;
      const state = { uid, generation, split: splits.of(key)?.id, ...route.activity };
      response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(state));
    },
  };
}
