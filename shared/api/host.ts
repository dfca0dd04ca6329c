import { domainToASCII } from "node:url";

export const ANY_HOST = "*";

export const DNS_LABEL = /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/;

/**
 * Normalizes a host pattern to lower-case ASCII, without port or final dot.
 * Gives undefined unless it is `*`, a DNS name, or a DNS name after `*.`.
 */
export function parseHost(spelled: string): string | undefined {
  const host = spelled
    .trim()
    .toLowerCase()
    .replace(/:\d{1,5}$/, "")
    .replace(/\.$/, "");
  if (host === ANY_HOST) return host;

  const wildcard = host.startsWith("*.") ? "*." : "";
  const name = host.slice(wildcard.length);
  // domainToASCII would cut "é.com/x" short at the slash, so it sees only what could be a name.
  const ascii = /^[-.a-z0-9]*$/.test(name) || /[\s/\\?#%@:]/.test(name) ? name : domainToASCII(name);
  const valid =
    wildcard.length + ascii.length <= 253 && ascii.split(".").every((label) => DNS_LABEL.test(label));
  return valid ? wildcard + ascii : undefined;
}

/** Whether every request that `host` matches is also matched by `pattern`. Both may be wildcards. */
export function hostCovers(pattern: string, host: string): boolean {
  if (pattern === ANY_HOST || pattern === host) return true;
  return pattern.startsWith("*.") && host.endsWith(pattern.slice(1));
}
