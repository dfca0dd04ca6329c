/** What a Status object says about the object that a failed request was for. */
export interface StatusDetails {
  readonly name?: string;
  /** Validation and admission policies give a cause for each fault. A JSON patch that does not apply has none. */
  readonly causes?: readonly { readonly reason?: string; readonly field?: string }[];
}

/** The body of the API server's error responses, and of a watch's ERROR event. */
export interface Status {
  readonly code?: number;
  readonly reason?: string;
  readonly message?: string;
  readonly details?: StatusDetails;
}

/** The authorizer and admission control both answer 403 Forbidden. Kubernetes tells them apart only by this wording. */
const RBAC_DENIAL = /cannot (\w+) resource "([^"]+)"/;

/** The API server's refusal of a request. Callers decide by its properties, and only show its message. */
export class KubeError extends Error {
  readonly status: number;
  /** The Status object's reason, such as `AlreadyExists` or `Forbidden`; empty if the response had none. */
  readonly reason: string;
  readonly details: StatusDetails;

  constructor(status: number, reason: string, message: string, details: StatusDetails = {}) {
    super(message);
    this.status = status;
    this.reason = reason;
    this.details = details;
  }

  /** The body need not be a Status: a proxy, or the server for an unknown path, answers in plain text. */
  static fromResponse(status: number, body: string): KubeError {
    try {
      const { reason = "", message = `HTTP ${status}`, details } = JSON.parse(body) as Status;
      return new KubeError(status, reason, message, details ?? {});
    } catch {
      return new KubeError(status, "", `HTTP ${status}: ${body.trim().slice(0, 200)}`);
    }
  }

  /** The permission that the caller lacks. Undefined unless RBAC denied the request, so also for a policy's 403. */
  get rbacDenial(): { readonly verb: string; readonly resource: string } | undefined {
    const [, verb, resource] = (this.status === 403 && RBAC_DENIAL.exec(this.message)) || [];
    return verb && resource ? { verb, resource } : undefined;
  }

  /** Whether the cluster lacks the whole kind, as before its CRD is installed. A 404 for one object names that object. */
  get kindNotServed(): boolean {
    return this.status === 404 && !this.details.name;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is KubeError {
  return error instanceof KubeError && statuses.includes(error.status);
}

/** For `.catch()`: gives undefined for a 404, and throws any other error again. */
export function ignoreNotFound(error: unknown): undefined {
  if (hasStatus(error, 404)) return undefined;
  throw error;
}
