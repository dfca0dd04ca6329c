import { monotonic, pause } from "../runtime/clock.ts";
import type { InformerContext } from "./informer.ts";
import type { Watch } from "./watch.ts";

/** An API server that has just started refuses everything, and a new Role takes a moment to apply. */
const PATIENCE_MS = 10_000;
const POLL_MS = 100;

/**
 * Call this after the caches have synced, which a refused watch does at once and without objects. A pod that turned ready
 * then would replace one that works. It waits a short while for all watches, and after that for those of one namespace, so
 * that a tenant who deletes a Role cannot keep the shard from starting. `namespaces` is undefined for the whole cluster.
 */
export async function waitForAccess(
  { log, signal }: Pick<InformerContext, "log" | "signal">,
  watches: () => readonly Watch[],
  namespaces: readonly string[] | undefined,
): Promise<void> {
  const began = monotonic();
  for (let warned = false; !signal.aborted; await pause(POLL_MS, signal)) {
    const refused = watches().filter(
      ({ position, problem }) => problem?.reason === "Forbidden" && position === "",
    );
    if (refused.length === 0) return;
    if (monotonic() - began < PATIENCE_MS) continue;
    const isReadable = (namespace: string | undefined): boolean =>
      !refused.some((watch) => watch.namespace === undefined || watch.namespace === namespace);
    if ((namespaces ?? [undefined]).some(isReadable)) return;
    if (!warned) log.warn(`not starting: ${refused[0]?.problem?.message}`);
    warned = true;
  }
}
