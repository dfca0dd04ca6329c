import { hash } from "node:crypto";
import { SYSTEM_NAMESPACE } from "../../shared/api/names.ts";
import type { NamespaceScope } from "../../shared/kube/namespace-scope.ts";
import type { Watch } from "../../shared/kube/watch.ts";
import { compareVersions } from "../../shared/kube/version.ts";
import type { ServiceContext } from "../../shared/service/run-service.ts";
import { monotonic, pause } from "../../shared/runtime/clock.ts";
import type { JobContext } from "./queue/worker.ts";

const CONFIG_MARK = "config";
const WIDTH_MARK = "width";
const POLL_MS = 5;
/** A watch is rarely more than milliseconds behind another. After this long it is taken to have gone silent. */
const PATIENCE_MS = 2000;

/**
 * Keeps a worker from acting on older caches than the leader had when it enqueued the key. Such a worker would find
 * nothing to do, and the change would be lost. Letting every replica enqueue is not enough: one whose watches hang would
 * use up the others' jobs, and if it then died, no event would bring those keys back.
 */
export class Freshness {
  readonly #watches: () => Watch[];
  readonly #ownNamespaces: readonly (string | undefined)[];
  readonly #config: string;
  readonly #scope: Pick<NamespaceScope, "clusterWide">;

  constructor(
    { config, namespace }: Pick<ServiceContext, "config" | "namespace">,
    watches: () => Watch[],
    scope: Pick<NamespaceScope, "clusterWide"> = { clusterWide: false },
  ) {
    const { profile, selector, allowedHosts, gateway, scaling, scaler, controller, frontServices } = config;
    this.#watches = watches;
    this.#scope = scope;
    this.#ownNamespaces = [undefined, SYSTEM_NAMESPACE, namespace];
    const decisive = [
      selector.spec,
      allowedHosts,
      gateway,
      scaling.mode,
      scaler.service.name,
      controller.excludeFromChildren,
      ...(frontServices.enabled ? [frontServices] : []),
      ...(profile === "compact" ? [profile] : []),
    ];
    this.#config = hash("sha256", JSON.stringify(decisive), "base64url").slice(0, 16);
  }

  /** What the leader publishes: a digest of its values, and the resourceVersion that each of its watches has reached. */
  marks(): Map<string, string> {
    const marks = new Map([
      [CONFIG_MARK, this.#config],
      [WIDTH_MARK, this.#width],
    ]);
    for (const { id, lastChange, position } of this.#watches()) {
      // The last change is ahead of the position only during a list, or after etcd was restored.
      marks.set(id, position !== "" && compareVersions(position, lastChange) < 0 ? position : lastChange);
    }
    return marks;
  }

  /**
   * Waits until the watches that bear on a namespace have reached the leader's marks. Gives false if they do not, or if
   * the leader has other values: in a rolling upgrade, old and new replicas would undo each other's writes. Nor
   * can a replica that watches single namespaces compare itself with a leader that watches the cluster, or the reverse.
   */
  async reached(namespace: string, { marks, signal }: JobContext): Promise<boolean> {
    const watches = (): Watch[] =>
      this.#watches().filter(
        (watch) => watch.namespace === namespace || this.#ownNamespaces.includes(watch.namespace),
      );
    const ids = watches().map(({ id }) => id);
    const [config, width, ...versions] = await marks([CONFIG_MARK, WIDTH_MARK, ...ids]);
    if (config !== this.#config || (width ?? this.#width) !== this.#width) return false;

    const wanted = new Map(ids.map((id, i) => [id, versions[i] ?? ""]));
    // A watch that is down stops the reconcile anyway. A poll that has failed does not, so it must catch up here.
    const behind = (): Watch[] =>
      watches().filter(
        (watch) =>
          (watch.polled || !watch.problem) && compareVersions(watch.position, wanted.get(watch.id)) < 0,
      );
    const began = monotonic();
    let late = behind();
    const starts = new Map(late.map((watch) => [watch.id, watch.position]));
    for (const watch of late) if (watch.polled) watch.refresh();
    for (; late.length > 0; late = behind()) {
      if (monotonic() - began > PATIENCE_MS || signal.aborted) {
        for (const watch of late) if (watch.position === starts.get(watch.id)) watch.refresh();
        return false;
      }
      await pause(POLL_MS, signal);
    }
    return true;
  }

  get #width(): string {
    return this.#scope.clusterWide ? "cluster" : "namespaces";
  }
}
