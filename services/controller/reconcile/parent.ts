import { isDeepStrictEqual } from "node:util";
import { keyOf, namespaceOf, type Key } from "../../../shared/api/meta.ts";
import { ownerOf } from "../../../shared/api/names.ts";
import { routeResourceOf, type Resource } from "../../../shared/api/resources.ts";
import type { RouteResource, RouteStatus } from "../../../shared/api/route-resource.ts";
import { findCondition, updateConditions, type DesiredCondition } from "../../../shared/kube/conditions.ts";
import type { Author } from "../children/apply.ts";
import { StaleError, type Pass } from "./pass.ts";

type Changes = Readonly<Record<string, string | null>>;

/** The route object of a pass, as of the pass's last write. Each write is conditional on that version. */
export class Parent implements Author {
  readonly key: Key;
  readonly isNew: boolean;
  readonly #pass: Pass;
  readonly #kind: Resource;
  #resource: RouteResource;

  constructor(pass: Pass, resource: RouteResource) {
    this.key = keyOf(resource);
    this.isNew = ownerOf(resource) === undefined && !findCondition(resource.status?.conditions, "Ready");
    this.#pass = pass;
    this.#kind = routeResourceOf(resource.kind);
    this.#resource = resource;
  }

  get resource(): RouteResource {
    return this.#resource;
  }

  async confirm(): Promise<void> {
    const { name, uid, generation } = this.#resource.metadata;
    const live = await this.#pass.kube.get<RouteResource>(this.#kind, namespaceOf(this.#resource), name);
    const same = live !== undefined && live.metadata.uid === uid && live.metadata.generation === generation;
    if (!same || ownerOf(live) !== this.#pass.self.name) throw new StaleError("changed or claimed meanwhile");
  }

  /** Null removes a label or annotation. */
  async setMetadata(metadata: {
    labels?: Changes;
    annotations?: Changes;
    finalizers?: string[];
  }): Promise<void> {
    this.#resource = await this.#pass.kube.patch(this.#kind, this.#resource, { metadata });
  }

  /** Writes only if something differs, and records an Event for each problem that is new. */
  async setStatus(
    findings: Readonly<Record<string, DesiredCondition | undefined>>,
    fields: Omit<RouteStatus, "conditions"> = {},
  ): Promise<void> {
    const { kube, recordEvent, now } = this.#pass;
    const { metadata, status: before = {} } = this.#resource;
    const conditions = updateConditions(before.conditions, findings, metadata.generation, now());
    if (!conditions && isDeepStrictEqual({ ...before, ...fields }, before)) return;

    const status = { ...fields, conditions };
    this.#resource = await kube.patch(this.#kind, this.#resource, { status }, { subresource: "status" });
    for (const [type, finding] of Object.entries(findings)) {
      if (finding?.status === "False" && finding.reason !== findCondition(before.conditions, type)?.reason) {
        await recordEvent(this.#resource, "Warning", finding);
      }
    }
  }
}
