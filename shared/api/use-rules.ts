/** The annotations that say which of a route object's requests do not count as use of its app. */
import { isIP } from "node:net";
import { checkedPath } from "./match.ts";
import type { StringMap } from "./meta.ts";
import { annotationField, type Faults, quote, specDuration, SpecError } from "./spec-error.ts";

export const USE_ANNOTATIONS = {
  ignoreUserAgents: "shardgate.dev/ignore-user-agents",
  ignorePaths: "shardgate.dev/ignore-paths",
  ignoreCidrs: "shardgate.dev/ignore-cidrs",
  idleConnectionAfter: "shardgate.dev/idle-connection-after",
} as const satisfies Record<keyof UseRules, string>;

export const MAX_IGNORE_ENTRIES = 64;
/** Only this much of a User-Agent is searched. */
export const MAX_USER_AGENT_LENGTH = 512;

export interface UseRules {
  /** Substrings, in lower case. */
  readonly ignoreUserAgents: readonly string[];
  /** Prefixes, in the form of a Match's path. */
  readonly ignorePaths: readonly string[];
  /** Each is `address/length`. */
  readonly ignoreCidrs: readonly string[];
  /** In milliseconds. With 0, a silent connection counts for as long as it is open. */
  readonly idleConnectionAfter: number;
}

/** What a route object sets. For the rest, the shard's values apply. */
export type OwnUseRules = { readonly [Name in keyof UseRules]?: UseRules[Name] | undefined };

/** Checks and normalizes one entry of a list. It throws a SpecError that names `field`. */
export type EntryParser = (field: string, spelled: string) => string;

/** A faulty annotation counts as absent, so that it never stops the app's traffic. */
export function parseUseRules(annotations: StringMap, faults: Faults): OwnUseRules {
  const read = <Value>(
    name: string,
    none: Value,
    parse: (field: string, text: string) => Value,
  ): Value | undefined => {
    const text = annotations[name]?.trim();
    if (!text) return undefined;
    if (text.toLowerCase() === "none") return none;
    return faults.attempt<Value | undefined>(() => parse(annotationField(name), text), undefined);
  };
  return {
    ignoreUserAgents: read(USE_ANNOTATIONS.ignoreUserAgents, [], listOf(parseUserAgent)),
    ignorePaths: read(USE_ANNOTATIONS.ignorePaths, [], listOf(parsePathPrefix)),
    ignoreCidrs: read(USE_ANNOTATIONS.ignoreCidrs, [], listOf(parseCidr)),
    idleConnectionAfter: read(USE_ANNOTATIONS.idleConnectionAfter, 0, specDuration),
  };
}

function listOf(parseEntry: EntryParser): (field: string, text: string) => string[] {
  return (field, text) => {
    const entries = text
      .split(/[,\r\n]/)
      .map((entry) => entry.trim())
      .filter((entry) => entry !== "");
    if (entries.length > MAX_IGNORE_ENTRIES)
      throw new SpecError(field, `more than ${MAX_IGNORE_ENTRIES} entries; remove some, or use broader ones`);
    return entries.map((entry) => parseEntry(field, entry));
  };
}

export function parseUserAgent(field: string, spelled: string): string {
  if (/^[ -~]+$/.test(spelled) && spelled.length <= MAX_USER_AGENT_LENGTH && !spelled.includes("*"))
    return spelled.toLowerCase();
  throw new SpecError(
    field,
    `${quote(spelled)} is not a part of a user agent; write one such as UptimeRobot, in at most ${MAX_USER_AGENT_LENGTH} ASCII characters and without wildcards`,
  );
}

export function parsePathPrefix(field: string, spelled: string): string {
  // An empty entry would become "/", which matches every request.
  if (spelled !== "" && !spelled.includes("*")) return checkedPath(field, spelled);
  throw new SpecError(
    field,
    `${quote(spelled)} is not a path prefix; write one such as /healthz, which also covers the paths below it`,
  );
}

export function parseCidr(field: string, spelled: string): string {
  const [, address = "", length] = /^([\da-f:.]{2,45})(?:\/(\d{1,3}))?$/i.exec(spelled) ?? [];
  const family = isIP(address);
  const bits = family === 4 ? 32 : 128;
  const prefix = Number(length ?? bits);
  if (family !== 0 && prefix <= bits) {
    // A client's IPv4-mapped address is compared as an IPv4 address, so such a range must be too.
    const mapped = prefix >= 96 ? /^::ffff:(\d+\..+)/i.exec(address)?.[1] : undefined;
    return mapped ? `${mapped}/${prefix - 96}` : `${address}/${prefix}`;
  }
  throw new SpecError(
    field,
    `${quote(spelled)} is not an address range; write one such as 10.0.0.0/8, 2001:db8::/32 or 192.0.2.7`,
  );
}
