import { ANY_HOST, parseHost } from "./host.ts";
import { quote, SpecError } from "./spec-error.ts";

/** One host, one path prefix and a set of headers, all normalized. */
export interface Match {
  /** Equal for matches that take exactly the same requests. */
  readonly id: string;
  /** A lower-case name, `*.suffix`, or `*`. */
  readonly host: string;
  /** Begins with a slash, and ends with one only if it is `/`. */
  readonly path: string;
  /** Sorted by lower-case name. One without a value need only be present. */
  readonly headers: readonly HeaderMatch[];
}

export interface HeaderMatch {
  readonly name: string;
  readonly value?: string | undefined;
}

/** A rule as a user wrote it, with the field names to use in errors. */
export interface Rule {
  readonly field: string;
  readonly pathsField: string;
  readonly hosts?: readonly string[] | undefined;
  readonly paths?: readonly string[] | undefined;
  readonly headers?: readonly HeaderMatch[] | undefined;
}

/** The limits on one route object. The last four come from the Gateway API. */
export const MATCH_LIMITS = {
  hosts: 512,
  matches: 4096,
  /** The size of all matches together. Each repeats its rule's headers, so a small spec could otherwise become a huge one. */
  bytes: 2 * 1024 * 1024,
  headers: 16,
  path: 1024,
  name: 256,
  value: 4096,
} as const;

export const HEADER_NAME = /^[-!#$%&'*+.^_`|~0-9A-Za-z]+$/;
const PATH = /^(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+$/;
const AMBIGUOUS_PATH = /\/\/|\/\.\.?(?:\/|$)|%2f/i;

export function makeMatch(host: string, path: string, headers: readonly HeaderMatch[]): Match {
  return {
    id: `${host} ${path}${headers.length > 0 ? ` ${JSON.stringify(headers)}` : ""}`,
    host,
    path,
    headers,
  };
}

/** Expands rules to their distinct matches. Throws a SpecError for the first fault. Calls for one object share `used`. */
export function parseMatches(rules: readonly Rule[], used = { bytes: 0 }): Match[] {
  const matches = new Map<string, Match>();
  const allHosts = new Set<string>();
  for (const { field, pathsField, ...rule } of rules) {
    const hosts = new Set(rule.hosts?.map((host, i) => checkedHost(`${field}.hosts[${i}]`, host)));
    const paths = new Set(rule.paths?.map((path, i) => checkedPath(`${field}.${pathsField}[${i}]`, path)));
    const headers = checkedHeaders(`${field}.headers`, rule.headers ?? []);

    for (const host of hosts.size > 0 ? hosts : [ANY_HOST]) {
      if (allHosts.add(host).size > MATCH_LIMITS.hosts) {
        throw new SpecError(
          `${field}.hosts`,
          `more than ${MATCH_LIMITS.hosts} hosts; use a wildcard or several objects`,
        );
      }
      for (const path of paths.size > 0 ? paths : ["/"]) {
        const match = makeMatch(host, path, headers);
        if ((used.bytes += match.id.length) > MATCH_LIMITS.bytes) {
          throw new SpecError(
            field,
            "hosts, paths and headers multiply to more than 2 MiB; shorten them, or use several objects",
          );
        }
        if (matches.set(match.id, match).size > MATCH_LIMITS.matches) {
          throw new SpecError(
            field,
            `more than ${MATCH_LIMITS.matches} pairs of host and path; use several objects`,
          );
        }
      }
    }
  }
  return [...matches.values()];
}

function checkedHost(field: string, spelled: string): string {
  const host = parseHost(spelled);
  if (host !== undefined) return host;
  throw new SpecError(
    field,
    `${quote(spelled)} is not a host name; write one such as shop.example.com or *.example.com, without scheme or path`,
  );
}

export function checkedPath(field: string, spelled: string): string {
  const segments = spelled
    .trim()
    .replace(/^\/+/, "")
    .replace(/(?<!\/)\/+$/, "");
  const path = `/${segments}`.toWellFormed().replace(/[^!-~]+/g, encodeURIComponent);
  if (path.length > MATCH_LIMITS.path) {
    throw new SpecError(field, `longer than ${MATCH_LIMITS.path} characters; use a shorter prefix`);
  }
  if (!PATH.test(path) || AMBIGUOUS_PATH.test(path)) {
    throw new SpecError(
      field,
      `${quote(spelled)} is not a path prefix; write one such as /api/v1, without query, "//", "." or ".." segments, or %2F`,
    );
  }
  return path;
}

function checkedHeaders(field: string, spelled: readonly HeaderMatch[]): HeaderMatch[] {
  if (spelled.length > MATCH_LIMITS.headers) {
    throw new SpecError(field, `more than ${MATCH_LIMITS.headers} headers; remove some`);
  }
  const headers = new Map<string, HeaderMatch>();
  for (const [i, header] of spelled.entries()) {
    const name = header.name.trim().toLowerCase();
    const value = header.value?.trim();
    if (!HEADER_NAME.test(name) || name.length > MATCH_LIMITS.name) {
      throw new SpecError(
        `${field}[${i}].name`,
        `${quote(header.name)} is not a header name; write one such as X-Track`,
      );
    }
    if (value !== undefined && (/[^\t -~]/.test(value) || value.length > MATCH_LIMITS.value)) {
      throw new SpecError(
        `${field}[${i}].value`,
        `use at most ${MATCH_LIMITS.value} printable ASCII characters`,
      );
    }
    if (headers.has(name)) throw new SpecError(`${field}[${i}].name`, `${name} is listed twice; remove one`);
    headers.set(name, value === undefined ? { name } : { name, value });
  }
  return [...headers.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}
