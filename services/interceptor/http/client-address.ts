import { isIP, SocketAddress } from "node:net";
import { fieldValues } from "./fields.ts";
import { withoutIpv6Mapping } from "../../../shared/runtime/address.ts";
import type { RequestHead } from "./message.ts";

/** Some load balancers add the client's port, as in `192.0.2.1:4711` or `[2001:db8::1]:4711`. */
const WITH_PORT = /^(?:\[([^\]]*)\](?::\d+)?|([\d.]+):\d+)$/;

/**
 * Finds a request's client. Each trusted proxy has appended its own caller to X-Forwarded-For, so the client is that many
 * entries from the end, and whatever precedes it is the client's own claim. The search stops early where the entries run
 * out or one is no address, and gives the last address that it reached.
 */
export function clientAddress({ fields, remote }: RequestHead): string {
  let { address } = remote;
  if (remote.trustedHops === 0) return address;
  const entries = fieldValues(fields, "x-forwarded-for")
    .join()
    .split(",")
    .map((entry) => entry.trim())
    .filter((entry) => entry !== "");
  for (const entry of entries.slice(-remote.trustedHops).reverse()) {
    const [, ipv6, ipv4] = WITH_PORT.exec(entry) ?? [];
    const host = ipv6 ?? ipv4 ?? entry;
    const family = isIP(host);
    if (family === 0) break;
    address = family === 4 ? host : canonicalIpv6(host);
  }
  return address;
}

/** Drops the zone, and turns any spelling of an IPv4-mapped address into the IPv4 address. */
function canonicalIpv6(spelled: string): string {
  const [address] = spelled.split("%", 1);
  return withoutIpv6Mapping(new SocketAddress({ address, family: "ipv6" }).address);
}
