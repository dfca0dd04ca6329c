/** A request as routing sees it. What goes to the app stays as the client sent it. */
export interface Location {
  /** Lower case, without port or final dot. */
  readonly host: string;
  /** Without the query. */
  readonly path: string;
  /** Header names and values in turn. */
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

/** `%61` and `a` are one segment. Decoding comes after splitting, so `%2F` separates nothing. */
export function decodeSegment(segment: string): string {
  if (!segment.includes("%")) return segment;
  return segment.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
