/** The parts of a request that routing compares. The app still gets the request as the client sent it. */
export interface Location {
  /** Lower case, without port or final dot. */
  readonly host: string;
  /** Without the query. */
  readonly path: string;
  /** Alternating header names and values. */
  readonly fields: readonly string[];
}

export function locate({
  authority,
  target,
  fields,
}: {
  authority: string;
  target: string;
  fields: Location["fields"];
}): Location {
  let end = authority.lastIndexOf(":");
  if (end < 0 || authority.endsWith("]")) end = authority.length;
  if (authority[end - 1] === ".") end--;
  const query = target.indexOf("?");
  return {
    host: authority.slice(0, end).toLowerCase(),
    path: query < 0 ? target : target.slice(0, query),
    fields,
  };
}

/** Decodes a path segment, so that `%61` equals `a`. Paths are split first, so `%2F` does not separate segments. */
export function decodeSegment(segment: string): string {
  if (!segment.includes("%")) return segment;
  return segment.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
