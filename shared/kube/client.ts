import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { namespaceOf, type KubeObject } from "../api/meta.ts";
import type { Resource } from "../api/resources.ts";
import type { Credentials } from "./credentials.ts";
import { ignoreNotFound, type Status } from "./error.ts";
import { Transport, type ApiRequest } from "./transport.ts";

/** Which objects of a resource to list or watch. Without a namespace, the scope is the whole cluster. */
export interface Scope {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
}

export interface CallOptions {
  readonly subresource?: "status" | "scale";
  readonly signal?: AbortSignal | undefined;
}

export interface Page<T> {
  readonly items: T[];
  readonly resourceVersion: string;
}

export type WatchEvent<T> =
  { type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK"; object: T } | { type: "ERROR"; object: Status };

/** The part of the client that a reconcile needs. */
export type KubeApi = Pick<KubeClient, "get" | "list" | "create" | "patch" | "delete">;

const CALL_SILENCE_MS = 15_000;
const LIST_SILENCE_MS = 60_000;
/** The server sends a bookmark about once a minute, so a watch that is silent for longer may be dead. */
const WATCH_SILENCE_MS = 75_000;
const PAGE_SIZE = 500;

/** A thin JSON client. It keeps objects exactly as the server sent them, and throws KubeError for refusals. */
export class KubeClient {
  readonly #transport: Transport;

  /** The server records `userAgent` as the manager of the fields that this client writes. */
  constructor(credentials: Credentials, userAgent: string) {
    this.#transport = new Transport(credentials, userAgent);
  }

  /** Gives undefined if there is no such object, or no such resource. */
  async get<T>(
    resource: Resource,
    namespace: string,
    name: string,
    options: CallOptions = {},
  ): Promise<T | undefined> {
    const path = pathOf(resource, namespace, name, options.subresource);
    return this.call<T>({ method: "GET", path, signal: options.signal }).catch(ignoreNotFound);
  }

  create<T extends KubeObject>(resource: Resource, object: T, { signal }: CallOptions = {}): Promise<T> {
    const body = { apiVersion: resource.apiVersion, kind: resource.kind, ...object };
    return this.call({ method: "POST", path: pathOf(resource, namespaceOf(object)), body, signal });
  }

  /** Fails with 409 unless the object's resourceVersion is the current one. */
  replace<T extends KubeObject>(
    resource: Resource,
    object: T,
    { subresource, signal }: CallOptions = {},
  ): Promise<T> {
    const path = pathOf(resource, namespaceOf(object), object.metadata.name, subresource);
    return this.call({ method: "PUT", path, body: object, signal });
  }

  /** A JSON merge patch, where null removes a field. Fails with 409 if `object` has a resourceVersion that is not current. */
  patch<T extends KubeObject>(
    resource: Resource,
    object: T,
    changes: { metadata?: object; [field: string]: unknown },
    { subresource, signal }: CallOptions = {},
  ): Promise<T> {
    const { name, resourceVersion } = object.metadata;
    const body = { ...changes, metadata: { ...changes.metadata, resourceVersion } };
    const path = pathOf(resource, namespaceOf(object), name, subresource);
    return this.call({ method: "PATCH", path, body, contentType: "application/merge-patch+json", signal });
  }

  /** Deletes this very version of the object, or fails with 409. One that is already gone is no error. */
  async delete(resource: Resource, object: KubeObject, { signal }: CallOptions = {}): Promise<void> {
    const { name, uid, resourceVersion } = object.metadata;
    const body = { preconditions: { uid, resourceVersion } };
    const path = pathOf(resource, namespaceOf(object), name);
    await this.call({ method: "DELETE", path, body, signal }).catch(ignoreNotFound);
  }

  /** Yields one consistent snapshot, a page at a time. */
  async *pages<T extends KubeObject>(
    resource: Resource,
    scope: Scope,
    signal?: AbortSignal,
  ): AsyncGenerator<Page<T>> {
    let token: string | undefined;
    do {
      const path = collectionPath(resource, scope, { limit: String(PAGE_SIZE), continue: token });
      const { items, metadata } = await this.call<{
        items: T[] | null;
        metadata: { resourceVersion: string; continue?: string };
      }>({ method: "GET", path, signal, silenceMs: LIST_SILENCE_MS });
      // The items in a list of a built-in kind have no apiVersion or kind.
      for (const item of items ?? [])
        Object.assign(item, { apiVersion: resource.apiVersion, kind: resource.kind });
      yield { items: items ?? [], resourceVersion: metadata.resourceVersion };
      token = metadata.continue;
    } while (token);
  }

  async list<T extends KubeObject>(
    resource: Resource,
    scope: Scope = {},
    signal?: AbortSignal,
  ): Promise<T[]> {
    return (await Array.fromAsync(this.pages<T>(resource, scope, signal))).flatMap((page) => page.items);
  }

  /**
   * Resolves once the watch is established, with the events after `resourceVersion` until the server ends it. The
   * server ends a `brief` one before its silence would count as a fault, which keeps the connection for the next.
   */
  async watch<T>(
    resource: Resource,
    scope: Scope,
    resourceVersion: string,
    signal: AbortSignal,
    brief = false,
  ): Promise<AsyncIterable<WatchEvent<T>>> {
    const timeoutSeconds = String(Math.floor(brief ? 60 + Math.random() * 10 : 300 + Math.random() * 300));
    const path = collectionPath(resource, scope, {
      watch: "true",
      allowWatchBookmarks: "true",
      resourceVersion,
      timeoutSeconds,
    });
    const response = await this.#transport.send({ method: "GET", path, signal, silenceMs: WATCH_SILENCE_MS });
    return jsonLines(response.setEncoding("utf8"));
  }

  /** Makes any other request that has a JSON response, such as discovery. */
  async call<T>(request: Omit<ApiRequest, "silenceMs"> & { silenceMs?: number }): Promise<T> {
    return (await json(await this.#transport.send({ silenceMs: CALL_SILENCE_MS, ...request }))) as T;
  }

  /** Makes a request whose response is not JSON, or whose headers matter. The caller must read the body. */
  send(request: ApiRequest): Promise<IncomingMessage> {
    return this.#transport.send(request);
  }

  close(): void {
    this.#transport.close();
  }
}

async function* jsonLines<T>(chunks: AsyncIterable<string>): AsyncGenerator<T> {
  let partial = "";
  for await (const chunk of chunks) {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) if (line !== "") yield JSON.parse(line) as T;
  }
}

export function groupPath(apiVersion: string): string {
  return `${apiVersion.includes("/") ? "/apis" : "/api"}/${apiVersion.split("/", 2).map(segment).join("/")}`;
}

export function pathOf(resource: Resource, namespace = "", ...rest: (string | undefined)[]): string {
  const segments = [
    ...(namespace ? ["namespaces", namespace] : []),
    resource.plural,
    ...rest.filter((part) => part !== undefined),
  ];
  return `${groupPath(resource.apiVersion)}/${segments.map(segment).join("/")}`;
}

/** Names come from users' specs, and must not reach another path than the one meant. */
function segment(name: string): string {
  if (name === "" || name === "." || name === ".." || /[/%]/.test(name)) {
    throw new Error(`${JSON.stringify(name)} cannot be the name of a Kubernetes object`);
  }
  return encodeURIComponent(name);
}

function collectionPath(
  resource: Resource,
  { namespace, ...selectors }: Scope,
  more: Record<string, string | undefined>,
): string {
  const query = Object.entries({ ...selectors, ...more }).filter((entry): entry is [string, string] =>
    Boolean(entry[1]),
  );
  return `${pathOf(resource, namespace)}?${new URLSearchParams(query).toString()}`;
}
