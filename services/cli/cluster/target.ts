import { HEADER_NAME } from "../../../shared/api/match.ts";
import { ENVIRONMENTS, groupOf, ROUTE_RESOURCES, type Resource } from "../../../shared/api/resources.ts";
import { locate, type Location } from "../../../shared/model/location.ts";

/** What the user may have meant. `shop.example.com` could be an object's name or a host, and has both. */
export interface Target {
  readonly object?: {
    readonly kinds: readonly Resource[];
    readonly namespace?: string;
    readonly name: string;
  };
  readonly location?: Location;
}

/** The kinds by which an App can be named. */
export const APP_RESOURCES: readonly Resource[] = [ENVIRONMENTS, ...ROUTE_RESOURCES];

const SHORT_NAMES: Readonly<Record<string, string>> = { HTTPScaledObject: "httpso", Environment: "env" };
const NAME = /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/;

export function parseTarget(
  spelled: string,
  headers: readonly string[] = [],
  kinds = ROUTE_RESOURCES,
): Target {
  const parts = spelled.toLowerCase().split("/");
  const [first = ""] = parts;
  const kind = parts.length > 1 ? kinds.find((resource) => isNameOf(resource, first)) : undefined;
  const isUrl = !kind && /[.:]/.test(first);
  const location = isUrl ? parseUrl(spelled, headers) : undefined;
  if (!isUrl && headers.length > 0) throw new Error("--header applies only to a URL; leave it out");

  const [name = "", namespace, ...rest] = parts.slice(kind ? 1 : 0).reverse();
  const isName = rest.length === 0 && NAME.test(name) && NAME.test(namespace ?? name);
  const object =
    isName && !(isUrl && namespace) ? { kinds: kind ? [kind] : kinds, namespace, name } : undefined;
  if (object || location) return { object, location };
  throw new Error(
    `${JSON.stringify(spelled)} is neither a route object nor a URL; write NAMESPACE/NAME, or such as http://shop.example.com/cart`,
  );
}

function isNameOf({ apiVersion, kind, plural }: Resource, spelled: string): boolean {
  return [kind.toLowerCase(), plural, SHORT_NAMES[kind]].includes(
    spelled.replace(`.${groupOf(apiVersion)}`, ""),
  );
}

function parseUrl(spelled: string, headers: readonly string[]): Location | undefined {
  const url = URL.parse(/^[a-z]+:\/\//i.test(spelled) ? spelled : `http://${spelled}`);
  if (!url || !/^(http|ws)s?:$/.test(url.protocol)) return undefined;
  const fields = headers.map(parseHeader);
  // As with curl, a Host header replaces the URL's.
  const host = fields.find(([name]) => name.toLowerCase() === "host")?.[1];
  return locate({ authority: host ?? url.host, target: url.pathname, fields: fields.flat() });
}

function parseHeader(spelled: string): [name: string, value: string] {
  const [name = "", ...value] = spelled.split(":");
  if (value.length === 0 || !HEADER_NAME.test(name.trim()))
    throw new Error('--header: write a name, a colon and a value, such as "X-Track: canary"');
  return [name.trim(), value.join(":").trim()];
}
