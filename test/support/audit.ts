import assert from "node:assert/strict";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { text } from "node:stream/consumers";

/** One request of a shard's ServiceAccount. */
export interface AuditEntry {
  shard: string;
  /** controller, interceptor, scaler, hook or installer. The shared watches of a compact shard have `compact`. */
  component: string;
  verb: string;
  group: string;
  /** With its subresource, as in `deployments/scale`. Empty for discovery. */
  resource: string;
  /** The object's namespace, which is empty for a cluster-wide request. */
  namespace: string;
  name: string;
  /** The namespace that the shard is installed in. */
  home: string;
  pod: string;
  agent: string;
  uri: string;
  code: number;
  /** Whether RBAC, as opposed to admission, refused it. */
  forbidden: boolean;
  body?: any;
  /** When the API server received it, in milliseconds since the epoch. */
  time: number;
}

export type AuditFilter = Partial<Omit<AuditEntry, "body" | "time">>;

const ACCOUNT =
  /^system:serviceaccount:([^:]+):shardgate-(.+)-(controller|interceptor|scaler|hook|installer)(?:-delete)?$/;
/** A compact shard has only the interceptor's account, and its components name themselves as clients. */
const COMPACT_CLIENT = /^shardgate-(controller|scaler|compact)$/;
const RBAC = "rbac.authorization.k8s.io";
const EVENT_START = '{"kind":"Event","apiVersion":"audit';
const WRITES = new Set(["create", "update", "patch", "delete", "deletecollection"]);

/** A moment in the log. */
export interface Mark {
  readonly offset: number;
  readonly time: number;
}

export const START: Mark = { offset: 0, time: 0 };

/**
 * The API server's audit log. A write shows in the cluster a moment before it does here, so wait for the entries that
 * must be there.
 */
export class AuditLog {
  readonly #file: string;

  constructor(file: string) {
    this.#file = file;
  }

  async mark(): Promise<Mark> {
    return { offset: (await stat(this.#file)).size, time: Date.now() };
  }

  /** The requests received since `mark` whose fields equal those of `filter`. A watch appears once, when it starts. */
  async since(mark: Mark, filter: AuditFilter = {}): Promise<AuditEntry[]> {
    // Tests are not type-checked, and with anything but a mark no entry would ever match.
    assert.equal(typeof mark.time, "number");
    const wanted = Object.entries(filter).filter(([, value]) => value !== undefined);
    return (await this.#events(mark.offset))
      .flatMap(entryOf)
      .filter(({ time }) => time >= mark.time)
      .filter((entry) => wanted.every(([field, value]) => entry[field as keyof AuditFilter] === value));
  }

  /** Like `since`, but gives only the writes. Refused writes are included, and writes to Leases are not. */
  async writesSince(mark: Mark, filter: AuditFilter = {}): Promise<AuditEntry[]> {
    return (await this.since(mark, filter)).filter(
      ({ verb, resource }) => WRITES.has(verb) && resource !== "leases",
    );
  }

  /** When anyone changed or deleted a role or binding. The name is empty if a whole namespace lost them. */
  async roleChanges(): Promise<{ namespace: string; name: string; time: number }[]> {
    return (await this.#events(0))
      .filter(
        ({ verb, objectRef, responseStatus }) =>
          objectRef?.apiGroup === RBAC && WRITES.has(verb) && responseStatus?.code === 200,
      )
      .map(({ objectRef, requestReceivedTimestamp }) => ({
        namespace: objectRef.namespace ?? "",
        name: objectRef.name ?? "",
        time: Date.parse(requestReceivedTimestamp),
      }));
  }

  async #events(start: number): Promise<any[]> {
    // The first and last lines may have been cut by a write in progress, and any by a killed server.
    const lines = (await text(createReadStream(this.#file, { start }))).split("\n").slice(0, -1);
    return lines.filter((line) => line.lastIndexOf(EVENT_START) === 0).map((line) => JSON.parse(line));
  }
}

function entryOf(event: any): AuditEntry[] {
  const [, home, shard, component] = ACCOUNT.exec(event.user.username ?? "") ?? [];
  const { verb, stage, objectRef: target = {}, responseStatus: { code = 0 } = {} } = event;
  if (!home || !shard || !component || (verb === "watch" && stage !== "ResponseStarted")) return [];
  return [
    {
      shard,
      component: COMPACT_CLIENT.exec(component === "interceptor" ? event.userAgent : "")?.[1] ?? component,
      verb,
      group: target.apiGroup ?? "",
      resource: [target.resource, target.subresource].filter(Boolean).join("/"),
      namespace: target.namespace ?? "",
      name: target.name ?? "",
      home,
      pod: event.user.extra?.["authentication.kubernetes.io/pod-name"]?.[0] ?? "",
      agent: event.userAgent ?? "",
      uri: event.requestURI,
      code,
      forbidden: event.annotations?.["authorization.k8s.io/decision"] === "forbid",
      body: event.requestObject,
      time: Date.parse(event.requestReceivedTimestamp),
    },
  ];
}
