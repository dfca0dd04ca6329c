import { text } from "node:stream/consumers";
import * as z from "zod";
import { SERVICES, type Resource } from "../../../shared/api/resources.ts";
import { pathOf } from "../../../shared/kube/client.ts";
import { hasStatus } from "../../../shared/kube/error.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { Cluster } from "../cluster/cluster.ts";
import {
  describeAddress,
  prefixOf,
  type DirectAddress,
  type PrometheusAddress,
  type ProxiedAddress,
} from "./address.ts";

export const NODES: Resource = { apiVersion: "v1", kind: "Node", plural: "nodes" };

/** A little longer than Prometheus's own limit, so that its error comes first. */
const QUERY_TIMEOUT_MS = 130_000;
const TOO_COSTLY = "ask for less, with -n, a shorter --since or a longer --step";

const point = z.tuple([z.number(), z.string().transform(Number)]);
const series = z.object({
  metric: z.record(z.string(), z.string()),
  value: point.optional(),
  values: z.array(point).optional(),
});
const answer = z.discriminatedUnion("status", [
  z.object({ status: z.literal("error"), error: z.string(), errorType: z.string().optional() }),
  z.object({
    status: z.literal("success"),
    data: z.object({ result: z.array(series) }),
    warnings: z.array(z.string()).default([]),
  }),
]);

export interface Series {
  readonly labels: Readonly<Record<string, string>>;
  /** The last of its values, and the only one in an instant vector. */
  readonly value: number;
  /** Of all its values, in Unix seconds. */
  readonly times: readonly number[];
}

/** A Prometheus, or anything else that has its query API. */
export class Prometheus {
  readonly description: string;
  readonly #address: PrometheusAddress;
  readonly #cluster: Pick<Cluster, "kube" | "warn">;
  readonly #token: string | undefined;

  /** The token is sent only to a URL, since the API server's proxy passes none on. */
  constructor(address: PrometheusAddress, cluster: Pick<Cluster, "kube" | "warn">, token?: string) {
    this.description = describeAddress(address);
    this.#address = address;
    this.#cluster = cluster;
    this.#token = token;
  }

  /** Evaluates PromQL at a time in Unix seconds. An error names this Prometheus and a remedy. */
  async query(query: string, time: number, timeoutMs = QUERY_TIMEOUT_MS): Promise<Series[]> {
    const path = `/api/v1/query?${new URLSearchParams({ query, time: String(time) }).toString()}`;
    try {
      const body = await (this.#address.via === "url"
        ? this.#getDirectly(this.#address, path, timeoutMs)
        : this.#getThroughProxy(this.#address, path, timeoutMs));
      return this.#parse(body);
    } catch (cause) {
      throw new Error(`Prometheus at ${this.description}: ${messageOf(cause)}`, { cause });
    }
  }

  async #getDirectly({ url }: DirectAddress, path: string, timeoutMs: number): Promise<string> {
    const login = url.username && `${decodeURIComponent(url.username)}:${decodeURIComponent(url.password)}`;
    const basic = login && `Basic ${Buffer.from(login).toString("base64")}`;
    const authorization = this.#token ? `Bearer ${this.#token}` : basic;
    const response = await fetch(url.origin + prefixOf(url) + path, {
      headers: authorization ? { authorization } : {},
      signal: AbortSignal.timeout(timeoutMs),
    }).catch((error: Error) => {
      if (error.name === "TimeoutError") throw new Error(`no answer in ${timeoutMs / 1000} s; ${TOO_COSTLY}`);
      throw new Error(
        `cannot connect (${messageOf(error.cause ?? error)}); check the URL, or write NAMESPACE/SERVICE:PORT to go through the API server`,
      );
    });
    const body = await response.text();
    if (response.status === 401 || response.status === 403)
      throw new Error(`status ${response.status}; pass a token that it accepts with --prometheus-token-file`);
    return body;
  }

  async #getThroughProxy(address: ProxiedAddress, path: string, silenceMs: number): Promise<string> {
    const { via, namespace, name, port, https, prefix } = address;
    const resource = via === "node" ? NODES : SERVICES;
    const proxy = pathOf(resource, namespace, `${https ? "https:" : ""}${name}:${port}`, "proxy");
    try {
      return await text(
        await this.#cluster.kube.send({ method: "GET", path: proxy + prefix + path, silenceMs }),
      );
    } catch (error) {
      if (hasStatus(error, 403) && error.rbacDenial) {
        const right = `get ${resource.plural}/proxy${namespace && ` in ${namespace}`}`;
        throw new Error(`you may not ${right}; ask for that right, or pass a URL with --prometheus`);
      }
      // The API server's own refusals have a reason. These two without one are Prometheus's, for a query that it gave up.
      if (hasStatus(error, 422, 503) && !error.reason && error.message === `HTTP ${error.status}`)
        throw new Error(`it gave up a query, with status ${error.status}; ${TOO_COSTLY}`);
      throw new Error(`${messageOf(error)}; check the name and the port, or pass a URL with --prometheus`);
    }
  }

  #parse(body: string): Series[] {
    const { data: parsed } = answer.safeParse(parseJson(body));
    if (!parsed) throw new Error("the answer is not that of a query API; check the port and the path");
    if (parsed.status === "error")
      throw new Error(parsed.errorType === "bad_data" ? parsed.error : `${parsed.error}; ${TOO_COSTLY}`);
    // Thanos and others warn when they answer from only some of their stores.
    for (const warning of parsed.warnings) this.#cluster.warn(`the figures may be too low: ${warning}`);
    return parsed.data.result.map(({ metric, value, values = value ? [value] : [] }) => ({
      labels: metric,
      value: values.at(-1)?.[1] ?? Number.NaN,
      times: values.map(([time]) => time),
    }));
  }
}

function parseJson(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}
