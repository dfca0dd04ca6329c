/** Any workload's `/scale` subresource: the only place where Shardgate reads or writes replicas. */
import type { KubeObject, Problem } from "../api/meta.ts";
import { qualifiedName, type Resource } from "../api/resources.ts";
import type { WorkloadRef } from "../api/scaling.ts";
import { type KubeClient, pathOf } from "./client.ts";
import { Discovery } from "./discovery.ts";
import { hasStatus } from "./error.ts";

/** The kinds that every shard is granted. */
const BUILT_IN = new Set(["deployments.apps", "statefulsets.apps"]);

export interface Workload extends WorkloadRef {
  readonly namespace: string;
}

export interface Scale {
  readonly replicas: number;
  /** This is the workload's own version, so it also changes with the workload's status. */
  readonly resourceVersion: string;
  /** The label selector of the workload's pods, if it publishes one. */
  readonly selector?: string | undefined;
}

interface ScaleObject extends KubeObject {
  /** `replicas` is left out at zero. */
  spec?: { replicas?: number };
  status?: { selector?: string };
}

/** A workload that cannot be scaled until someone mends it. Any other error is worth retrying as it is. */
export class WorkloadError extends Error {
  readonly problem: Problem;

  constructor(reason: string, message: string) {
    super(message);
    this.problem = { reason, message };
  }
}

export class ScaleClient {
  readonly #kube: Pick<KubeClient, "call">;
  readonly #discovery: Discovery;

  constructor(kube: Pick<KubeClient, "call">) {
    this.#kube = kube;
    this.#discovery = new Discovery(kube);
  }

  /** Returns what keeps the workload from being read, as a condition's reason and message. It needs only `get`. */
  async check(workload: Workload, signal?: AbortSignal): Promise<Problem | undefined> {
    try {
      await this.read(workload, signal);
      return undefined;
    } catch (error) {
      if (error instanceof WorkloadError) return error.problem;
      throw error;
    }
  }

  read(workload: Workload, signal?: AbortSignal): Promise<Scale> {
    return this.#call(workload, { method: "GET", signal });
  }

  /** Gives undefined if the workload cannot be read until someone mends it. */
  async replicasIfScalable(workload: Workload, signal?: AbortSignal): Promise<number | undefined> {
    try {
      return (await this.read(workload, signal)).replicas;
    } catch (error) {
      if (error instanceof WorkloadError) return undefined;
      throw error;
    }
  }

  /** Sets the count, unless the workload has changed since `seen` was read. Then it gives undefined. */
  async write(workload: Workload, seen: Scale, replicas: number): Promise<Scale | undefined> {
    const body = { metadata: { resourceVersion: seen.resourceVersion }, spec: { replicas } };
    const contentType = "application/merge-patch+json";
    return this.#call(workload, { method: "PATCH", contentType, body }).catch((error: unknown) => {
      if (hasStatus(error, 409)) return undefined;
      throw error;
    });
  }

  /**
   * Sets the count if it is zero, and otherwise gives undefined. The server tests that itself, so a wake-up takes
   * one round trip, needs no earlier read and can never lower a count.
   */
  async wake(workload: Workload, replicas: number): Promise<Scale | undefined> {
    const body = [
      { op: "test", path: "/spec", value: {} },
      { op: "add", path: "/spec/replicas", value: replicas },
    ];
    const contentType = "application/json-patch+json";
    return this.#call(workload, { method: "PATCH", contentType, body }).catch((error: unknown) => {
      if (isFailedTest(error) || hasStatus(error, 409)) return undefined;
      throw error;
    });
  }

  async #call(
    workload: Workload,
    request: { method: string; contentType?: string; body?: unknown; signal?: AbortSignal | undefined },
  ): Promise<Scale> {
    const resource = await this.#resourceOf(workload);
    const path = pathOf(resource, workload.namespace, workload.name, "scale");
    try {
      const { metadata, spec, status } = await this.#kube.call<ScaleObject>({ ...request, path });
      return {
        replicas: spec?.replicas ?? 0,
        resourceVersion: metadata.resourceVersion ?? "",
        selector: status?.selector,
      };
    } catch (error) {
      throw toWorkloadError(error, resource, workload) ?? error;
    }
  }

  async #resourceOf({ apiVersion, kind }: Workload): Promise<Resource> {
    const resource = await this.#discovery.find(apiVersion, kind);
    if (!resource) {
      throw new WorkloadError(
        "UnknownWorkloadKind",
        `the cluster has no kind ${kind} in ${apiVersion}; correct the workload's apiVersion and kind, or install its CRD`,
      );
    }
    if (!resource.scalable) {
      throw new WorkloadError(
        "WorkloadNotScalable",
        `${qualifiedName(resource)} have no /scale subresource; name a workload that has one, such as a Deployment`,
      );
    }
    return resource;
  }
}

/**
 * A JSON patch whose test fails gets a 422 without causes, while validation and admission policies give causes. A webhook
 * may answer with any Status, so its denial can be told only by the prefix that the API server gives the message.
 */
function isFailedTest(error: unknown): boolean {
  return (
    hasStatus(error, 422) && !error.details.causes?.length && !error.message.startsWith("admission webhook")
  );
}

function toWorkloadError(error: unknown, resource: Resource, workload: Workload): WorkloadError | undefined {
  const { namespace, name } = workload;
  const subject = `${resource.kind} ${name}`;
  if (hasStatus(error, 404)) {
    return new WorkloadError(
      "WorkloadNotFound",
      `there is no ${subject} in namespace ${namespace}; create it, or correct the workload's name`,
    );
  }
  if (hasStatus(error, 403) && error.rbacDenial) {
    return new WorkloadError("WorkloadForbidden", `not allowed to scale ${subject}; ${grantFor(resource)}`);
  }
  // The Status for a custom resource without its replicas field is a generic one, apart from its message.
  if (hasStatus(error, 400, 500) && /spec replicas field/.test(error.message)) {
    return new WorkloadError("WorkloadNotScalable", `${subject}: ${error.message}; set it, to 0 if you like`);
  }
  if (hasStatus(error, 400, 403, 422) && !isFailedTest(error)) {
    return new WorkloadError("ScaleRefused", `the API server refuses to scale ${subject}: ${error.message}`);
  }
  return undefined;
}

function grantFor(resource: Resource): string {
  if (BUILT_IN.has(qualifiedName(resource))) {
    return `run "helm upgrade --reuse-values" on the shard's release to restore its roles`;
  }
  const apiGroup = resource.apiVersion.replace(/\/?[^/]*$/, "");
  return `add {apiGroup: "${apiGroup}", resource: ${resource.plural}} to scaling.extraWorkloads in the shard's values`;
}
