import { ANY_HOST } from "../api/host.ts";
import type { HeaderMatch, Match } from "../api/match.ts";
import { decodeSegment, type Location } from "./location.ts";

interface Entry<Value> {
  readonly match: Match;
  readonly createdAt: number;
  readonly value: Value;
}

/** One path prefix of one host. */
interface Node<Value> {
  children?: Map<string, Node<Value>> | undefined;
  /** The matches without headers. There are several only if their paths differ in percent-encoding. */
  plain?: Entry<Value>[] | undefined;
  /** The matches with headers, each indexed by one header that it requires, so that a lookup skips most of them. */
  byHeader?: Map<string, Entry<Value>[]> | undefined;
}

/** Finds the match for a request. The cost of a lookup or a change does not depend on the number of matches. */
export class MatchTable<Value> {
  readonly #hosts = new Map<string, Node<Value>>();

  /** Replaces any value for the same match. Of otherwise equal matches, the lower `createdAt` wins. */
  set(match: Match, value: Value, createdAt = 0): void {
    let node = child(this.#hosts, match.host);
    for (const segment of segmentsOf(match)) node = child((node.children ??= new Map()), segment);
    edit(node, match, (others) => [...others, { match, value, createdAt }].sort(byPrecedence));
  }

  has(match: Match): boolean {
    let node = this.#hosts.get(match.host);
    for (const segment of segmentsOf(match)) node = node?.children?.get(segment);
    const key = headerKey(match);
    const entries = key === undefined ? node?.plain : node?.byHeader?.get(key);
    return entries?.some((entry) => entry.match.id === match.id) ?? false;
  }

  delete(match: Match): void {
    remove(this.#hosts, [match.host, ...segmentsOf(match)], match);
  }

  /** The exact host is tried first, then wildcards from the most specific, then the catch-all. */
  find(location: Location): Value | undefined {
    const { host } = location;
    let entry = this.#findAt(host, location);
    for (let dot = host.indexOf(".", 1); entry === undefined && dot >= 0; dot = host.indexOf(".", dot + 1)) {
      entry = this.#findAt(`*${host.slice(dot)}`, location);
    }
    return (entry ?? this.#findAt(ANY_HOST, location))?.value;
  }

  /** Finds the match with the longest path prefix, among those whose headers the request has. */
  #findAt(host: string, { path, fields }: Location): Entry<Value> | undefined {
    let found: Entry<Value> | undefined;
    let start = 0;
    for (let node = this.#hosts.get(host); node !== undefined;) {
      found = bestAt(node, fields) ?? found;
      if (node.children === undefined) break;
      if (start === 0) while (path[start] === "/") start++;
      const slash = path.indexOf("/", start);
      const end = slash < 0 ? path.length : slash;
      node = node.children.get(decodeSegment(path.slice(start, end)));
      start = end + 1;
    }
    return found;
  }
}

function bestAt<Value>(
  { plain, byHeader }: Node<Value>,
  fields: Location["fields"],
): Entry<Value> | undefined {
  let best = plain?.[0];
  if (byHeader === undefined) return best;
  // Each list is searched once, however often the request repeats a field.
  const tried = new Set<Entry<Value>[]>();
  for (let i = 0; i < fields.length; i += 2) {
    const name = fields[i]!.toLowerCase();
    for (const entries of [byHeader.get(name), byHeader.get(`${name}:${fields[i + 1]}`)]) {
      if (entries === undefined || tried.has(entries)) continue;
      tried.add(entries);
      const entry = entries.find(({ match }) => match.headers.every((header) => hasHeader(fields, header)));
      if (entry !== undefined && (best === undefined || byPrecedence(entry, best) < 0)) best = entry;
    }
  }
  return best;
}

function hasHeader(fields: Location["fields"], { name, value }: HeaderMatch): boolean {
  for (let i = 0; i < fields.length; i += 2) {
    if ((value === undefined || value === fields[i + 1]) && fields[i]!.toLowerCase() === name) return true;
  }
  return false;
}

/** Sorts by most headers, then most headers with a value, then age. The id makes all replicas break a tie alike. */
function byPrecedence<Value>(a: Entry<Value>, b: Entry<Value>): number {
  const valued = ({ match }: Entry<Value>): number =>
    match.headers.filter(({ value }) => value !== undefined).length;
  return (
    b.match.headers.length - a.match.headers.length ||
    valued(b) - valued(a) ||
    a.createdAt - b.createdAt ||
    (a.match.id < b.match.id ? -1 : 1)
  );
}

/** Replaces the list that `match` belongs in by what `change` makes of its other entries. */
function edit<Value>(
  node: Node<Value>,
  match: Match,
  change: (others: Entry<Value>[]) => Entry<Value>[],
): void {
  const edited = (entries: Entry<Value>[] = []): Entry<Value>[] =>
    change(entries.filter((entry) => entry.match.id !== match.id));
  const key = headerKey(match);
  if (key === undefined) {
    const entries = edited(node.plain);
    node.plain = entries.length > 0 ? entries : undefined;
    return;
  }
  const byHeader = node.byHeader ?? new Map<string, Entry<Value>[]>();
  const entries = edited(byHeader.get(key));
  if (entries.length > 0) byHeader.set(key, entries);
  else byHeader.delete(key);
  node.byHeader = byHeader.size > 0 ? byHeader : undefined;
}

/** The header by which a match is indexed. Undefined if it has none. */
function headerKey({ headers }: Match): string | undefined {
  const header = headers.find(({ value }) => value !== undefined) ?? headers[0];
  return header?.value === undefined ? header?.name : `${header.name}:${header.value}`;
}

/** Removes a match, and the nodes that this leaves empty. */
function remove<Value>(nodes: Map<string, Node<Value>>, [key = "", ...below]: string[], match: Match): void {
  const node = nodes.get(key);
  if (node === undefined) return;
  if (below.length === 0) edit(node, match, (others) => others);
  else if (node.children !== undefined) remove(node.children, below, match);
  if (node.children?.size === 0) node.children = undefined;
  if (!node.children && !node.plain && !node.byHeader) nodes.delete(key);
}

function child<Value>(nodes: Map<string, Node<Value>>, key: string): Node<Value> {
  const node = nodes.get(key) ?? { children: undefined, plain: undefined, byHeader: undefined };
  nodes.set(key, node);
  return node;
}

function segmentsOf({ path }: Match): string[] {
  return path === "/" ? [] : path.slice(1).split("/").map(decodeSegment);
}
