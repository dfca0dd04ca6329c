import { isDeepStrictEqual } from "node:util";
import { hasStatus } from "../../../shared/kube/error.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { monotonic, repeat } from "../../../shared/runtime/clock.ts";
import type { Cluster } from "../cluster.ts";
import { ShardReporter, type Health } from "./reporter.ts";

const INTERVAL_MS = 500;

/** Reports the shard's status for one term as leader. A census reads every object, so an idle shard takes none. */
export async function keepReported(
  { kube, log }: ServiceContext,
  cluster: Cluster,
  health: () => Health,
  term: AbortSignal,
): Promise<void> {
  const { view, shards, routes, liveness } = cluster;
  const reporter = new ShardReporter(cluster, kube);
  let current = false;
  let last: Health | undefined;
  let failure: string | undefined;
  const unsubscribe = [view, view.stores.namespaceGrants, shards, routes.store, liveness].map((source) =>
    source.onChange(() => (current = false)),
  );

  await repeat(INTERVAL_MS, term, async () => {
    const now = health();
    if (current && isDeepStrictEqual(now, last)) return;
    [current, last] = [true, now];
    try {
      if (!(await reporter.report(now, monotonic(), term))) current = false;
      failure = undefined;
    } catch (error) {
      current = false;
      if (hasStatus(error, 409) || term.aborted || messageOf(error) === failure) return;
      failure = messageOf(error);
      log.warn(`cannot write the Shard's status: ${failure}`);
    }
  });
  for (const stop of unsubscribe) stop();
}
