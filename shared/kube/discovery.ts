import type { Resource } from "../api/resources.ts";
import { monotonic } from "../runtime/clock.ts";
import { groupPath, type KubeClient } from "./client.ts";
import { hasStatus } from "./error.ts";

export interface DiscoveredResource extends Resource {
  readonly scalable: boolean;
}

interface ApiResource {
  name: string;
  kind: string;
  namespaced: boolean;
}

const API_VERSION = /^(?:[a-z0-9][-a-z0-9.]*\/)?v[a-z0-9]+$/;
const MISS_TTL_MS = 5000;

/** Finds the resource behind a kind that a user named. A kind with a /scale subresource is cached for ever, as plurals do not change. */
export class Discovery {
  readonly #kube: Pick<KubeClient, "call">;
  readonly #groups = new Map<string, { resources: Promise<ApiResource[]>; at: number }>();

  constructor(kube: Pick<KubeClient, "call">) {
    this.#kube = kube;
  }

  /** Gives undefined if the cluster has no such namespaced kind. The kind may be in any letter case. */
  async find(apiVersion: string, kind: string): Promise<DiscoveredResource | undefined> {
    if (!API_VERSION.test(apiVersion)) return undefined;
    const known = this.#groups.get(apiVersion);
    const found = known && pick(await known.resources, apiVersion, kind);
    if (found?.scalable || (known && monotonic() - known.at < MISS_TTL_MS)) return found;

    const resources = this.#kube
      .call<{ resources: ApiResource[] }>({ method: "GET", path: groupPath(apiVersion) })
      .then(
        (group) => group.resources,
        (error: unknown) => {
          this.#groups.delete(apiVersion);
          if (hasStatus(error, 404)) return [];
          throw error;
        },
      );
    this.#groups.set(apiVersion, { resources, at: monotonic() });
    return pick(await resources, apiVersion, kind);
  }
}

function pick(
  resources: readonly ApiResource[],
  apiVersion: string,
  kind: string,
): DiscoveredResource | undefined {
  const found = resources.find(
    (resource) =>
      resource.namespaced &&
      !resource.name.includes("/") &&
      resource.kind.toLowerCase() === kind.toLowerCase(),
  );
  const scalable = resources.some(({ name }) => name === `${found?.name}/scale`);
  return found && { apiVersion, kind: found.kind, plural: found.name, scalable };
}
