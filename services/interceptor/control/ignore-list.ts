import { BlockList, isIP } from "node:net";
import { ANY_HOST } from "../../../shared/api/host.ts";
import { makeMatch } from "../../../shared/api/match.ts";
import { MAX_USER_AGENT_LENGTH, type OwnUseRules, type UseRules } from "../../../shared/api/use-rules.ts";
import { decodeSegment, type Location } from "../../../shared/model/location.ts";
import { MatchTable } from "../../../shared/model/match-table.ts";
import { clientAddress } from "../http/client-address.ts";
import { fieldValue } from "../http/fields.ts";
import type { RequestHead } from "../http/message.ts";

/** Some servers also take a backslash for a slash, or drop what follows a semicolon. */
const PARENT_SEGMENT = /[/\\]\.\.(?:[/\\;]|$)/;

type Test = (request: RequestHead, location: Location) => boolean;

/** Finds the requests of one route object that neither wake its app nor keep it awake. */
export class IgnoreList {
  readonly #tests: Test[] = [];

  constructor(own: OwnUseRules, defaults: UseRules) {
    const {
      ignoreUserAgents = defaults.ignoreUserAgents,
      ignorePaths = defaults.ignorePaths,
      ignoreCidrs = defaults.ignoreCidrs,
    } = own;
    if (ignoreUserAgents.length > 0) this.#tests.push(byUserAgent(ignoreUserAgents));
    if (ignorePaths.length > 0) this.#tests.push(byPath(ignorePaths));
    if (ignoreCidrs.length > 0) this.#tests.push(byAddress(ignoreCidrs));
  }

  has(request: RequestHead, location: Location): boolean {
    for (let i = 0; i < this.#tests.length; i++) if (this.#tests[i]!(request, location)) return true;
    return false;
  }
}

function byUserAgent(parts: readonly string[]): Test {
  return ({ fields }) => {
    const userAgent = (fieldValue(fields, "user-agent") ?? "").slice(0, MAX_USER_AGENT_LENGTH).toLowerCase();
    return parts.some((part) => userAgent.includes(part));
  };
}

function byPath(prefixes: readonly string[]): Test {
  const table = new MatchTable<true>();
  for (const prefix of prefixes) table.set(makeMatch(ANY_HOST, prefix, []), true);
  // The app may resolve `..` to a path outside the prefix, so such a request counts.
  return (_request, location) =>
    table.find(location) !== undefined && !PARENT_SEGMENT.test(decodeSegment(location.path));
}

function byAddress(cidrs: readonly string[]): Test {
  // One list would take every IPv4 address for a member of `::/0`.
  const lists = { ipv4: new BlockList(), ipv6: new BlockList() };
  for (const cidr of cidrs) {
    const [address = "", length] = cidr.split("/");
    lists[familyOf(address)].addSubnet(address, Number(length), familyOf(address));
  }
  return (request) => {
    const address = clientAddress(request);
    const family = familyOf(address);
    return lists[family].check(address, family);
  };
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}
