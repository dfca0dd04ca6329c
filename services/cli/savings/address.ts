/** Where a Prometheus is. */

export type PrometheusAddress = DirectAddress | ProxiedAddress;

export interface DirectAddress {
  readonly via: "url";
  readonly url: URL;
}

/** A port that the API server's proxy leads to. */
export interface ProxiedAddress {
  readonly via: "service" | "node";
  /** Empty for a node. */
  readonly namespace: string;
  readonly name: string;
  /** A number, or the name of a Service's port. */
  readonly port: string;
  readonly https: boolean;
  /** The path before `/api/v1`, without a slash at its end. */
  readonly prefix: string;
}

export const ADDRESS_HINT =
  "write a URL such as http://localhost:9090, or NAMESPACE/SERVICE:PORT such as monitoring/prometheus-operated:9090";

const SERVICE = /^([-a-z0-9]+)\/(https:|http:)?([-a-z0-9]+):([-a-z0-9]+)((?:\/[-\w]+)*)\/?$/i;

/** Gives undefined if the text is neither a URL nor `NAMESPACE/[https:]SERVICE:PORT[/PREFIX]`. */
export function parseAddress(text: string): PrometheusAddress | undefined {
  const spelled = text.trim();
  const [, namespace, scheme = "", name, port, prefix = ""] = SERVICE.exec(spelled) ?? [];
  if (namespace && name && port) {
    return {
      via: "service",
      namespace: namespace.toLowerCase(),
      name: name.toLowerCase(),
      port: port.toLowerCase(),
      https: scheme.toLowerCase() === "https:",
      prefix,
    };
  }
  const url = URL.parse(/^[^/]+:\d+(\/|$)/.test(spelled) ? `http://${spelled}` : spelled);
  return url && /^https?:$/.test(url.protocol) && url.search === "" ? { via: "url", url } : undefined;
}

/** Leaves out a URL's user and password. */
export function describeAddress(address: PrometheusAddress): string {
  if (address.via === "url") return address.url.origin + prefixOf(address.url);
  const { via, namespace, name, port, https, prefix } = address;
  return `${via === "node" ? "node " : `${namespace}/`}${https ? "https:" : ""}${name}:${port}${prefix}`;
}

export function prefixOf(url: URL): string {
  return url.pathname.replace(/\/+$/, "");
}
