/** A socket that listens on both families shows an IPv4 peer as `::ffff:10.0.0.1`. */
export function withoutIpv6Mapping(address = "unknown"): string {
  return address.replace(/^::ffff:(?=.*\.)/, "");
}
