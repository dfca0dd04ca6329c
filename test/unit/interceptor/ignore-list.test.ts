import { describe, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { IgnoreList } from "../../../services/interceptor/control/ignore-list.ts";
import { clientAddress } from "../../../services/interceptor/http/client-address.ts";
import { findIgnoredAnnotation } from "../../../shared/api/annotations.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { interceptorSettings } from "../../../shared/config/interceptor.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import { locate } from "../../../shared/model/location.ts";
import { seeded } from "../../support/seeded.ts";

const GATEWAY = "10.0.0.1";

function head({ path = "/", agent = "", forwardedFor = [] as string[], trustedHops = 1 }): any {
  const fields = ["User-Agent", agent, ...forwardedFor.flatMap((line) => ["X-Forwarded-For", line])];
  return { authority: "shop.test", target: path, fields, remote: { address: GATEWAY, trustedHops } };
}

const annotated = (name: string, value: string): any => ({
  kind: "HTTPScaledObject",
  metadata: { name: "shop", annotations: { [`shardgate.dev/${name}`]: value } },
  spec: { hosts: ["shop.test"], scaleTargetRef: { name: "shop", service: "shop", port: 80 } },
});

function ignores(name: string, value: string, request: Parameters<typeof head>[0], use = {}) {
  const list = new IgnoreList(
    parseRoute(annotated(name, value)).route!.use,
    interceptorSettings.parse({ use }).use,
  );
  return list.has(head(request), locate(head(request)));
}

describe("a client's address", () => {
  test.each([
    [0, ["203.0.113.7"], GATEWAY],
    [1, [], GATEWAY],
    [1, ["198.51.100.1, 203.0.113.7"], "203.0.113.7"],
    [2, ["192.0.2.9, 198.51.100.1", "", " 203.0.113.7 ,"], "198.51.100.1"],
    [3, ["203.0.113.7"], "203.0.113.7"],
    [1, ["203.0.113.7, unknown"], GATEWAY],
    [3, ["192.0.2.9, <b>, 203.0.113.7"], "203.0.113.7"],
    [1, ["203.0.113.7:4711"], "203.0.113.7"],
    [1, ["[2001:DB8:0::1]:4711"], "2001:db8::1"],
    [1, ["::FFFF:203.0.113.7"], "203.0.113.7"],
    [1, ["0:0:0:0:0:ffff:cb00:7107"], "203.0.113.7"],
    [1, ["fe80::1%eth0"], "fe80::1"],
  ])("behind %d hops, with X-Forwarded-For %j, is %s", (trustedHops, forwardedFor, expected) => {
    expect(clientAddress(head({ trustedHops, forwardedFor }))).toBe(expected);
  });

  test("does not depend on what the client put before the trusted entries", async () => {
    const claim = fc.oneof(fc.string(), fc.ipV4(), fc.ipV6());
    await fc.assert(
      fc.property(fc.array(claim), fc.array(fc.ipV4(), { minLength: 1 }), (claims, trusted) => {
        const forwardedFor = [...claims, trusted.join(", ")];
        expect(clientAddress(head({ forwardedFor, trustedHops: trusted.length }))).toBe(trusted[0]);
      }),
      seeded(1, 200),
    );
  });

  test("is a plain address, whatever the entry", async () => {
    const entry = fc.oneof(fc.ipV6(), fc.ipV4Extended(), fc.stringMatching(/^[\d:.a-f%[\]]{0,12}$/));
    await fc.assert(
      fc.property(entry, (text) =>
        expect(clientAddress(head({ forwardedFor: [text] }))).toMatch(/^[\da-f:.]+$/),
      ),
      seeded(1, 200),
    );
  });
});

describe("an ignore list", () => {
  test.each([
    ["Mozilla/5.0+(compatible; UPTIMEROBOT/2.0)", true],
    ["kube-probe/1.34", true],
    ["curl/8.5.0", false],
    ["", false],
  ])("of user agents, given %j, says %s", (agent, expected) => {
    expect(ignores("ignore-user-agents", "\uFEFF UptimeRobot ,,\r\nKube-Probe,", { agent })).toBe(expected);
  });

  test.each(["/health", "/health/", "/health/db?full", "//%68ealth", "/api/ping", "/health/..x"])(
    "has %s",
    (path) => {
      expect(ignores("ignore-paths", "/health/, api/ping", { path })).toBe(true);
    },
  );

  test.each([
    "/healthy",
    "/Health",
    "/api",
    "/x?/health",
    "/health%2Fdb",
    "/health/../x",
    "/health/..",
    "/health/%2e%2E/x",
    "/health/..%2Fx",
    "/health/..;/x",
    "/health/..\\x",
  ])("does not have %s", (path) => {
    expect(ignores("ignore-paths", "/health/, api/ping", { path })).toBe(false);
  });

  test.each([
    ["192.0.2.0/24", "192.0.2.255", true],
    ["192.0.2.0/24", "192.0.3.0", false],
    ["192.0.2.9/24", "::ffff:192.0.2.1", true],
    ["192.0.2.7", "192.0.2.7", true],
    ["192.0.2.7", "192.0.2.7, 198.51.100.1", false],
    ["10.1.0.0/16, 2001:DB8::/32", "2001:db8:1::1", true],
    ["::ffff:192.0.2.0/120", "192.0.2.7", true],
    ["::/0", "192.0.2.7", false],
    ["0.0.0.0/0", "2001:db8::1", false],
  ])("of the ranges %s, given %s, says %s", (cidrs, chain, expected) => {
    expect(ignores("ignore-cidrs", cidrs, { forwardedFor: [chain] })).toBe(expected);
  });

  test.each([
    ["", [true, false]],
    ["curl", [false, true]],
    [" None ", [false, false]],
    ["curl, *", [true, false]],
  ])(
    "with the annotation %j replaces the shard's default only if that is set and valid",
    (value, expected) => {
      const use = { ignoreUserAgents: ["Pingdom"], ignorePaths: ["/health"] };
      const ask = (request: object) => ignores("ignore-user-agents", value, request, use);
      expect([ask({ agent: "pingdom" }), ask({ agent: "curl" })]).toEqual(expected);
      expect(ask({ path: "/health" })).toBe(true);
    },
  );
});

describe("a faulty value", () => {
  test.each([
    ["ignore-user-agents", "bot*", "without wildcards"],
    ["ignore-paths", "/ok, /health/*", '"/health/*" is not a path prefix; write one such as'],
    ["ignore-paths", "/health?full", "without query"],
    ["ignore-cidrs", "10.0.0.0/33", "write one such as 10.0.0.0/8"],
    ["ignore-cidrs", "example.com", "write one such as 10.0.0.0/8"],
    ["idle-connection-after", "10", "write a duration"],
    ["waiting-page", "yes", "configmap/NAME"],
    ["waiting-page", "configmap/", "configmap/NAME"],
    ["ignore-path", "/health", "shardgate.dev/ignore-paths"],
  ])("of %s, %j, is reported by field, and the object is still served", (name, value, remedy) => {
    const problem = findIgnoredAnnotation(annotated(name, value), []);
    expect(problem?.reason).toBe("AnnotationIgnored");
    expect(problem?.message.startsWith(`metadata.annotations[shardgate.dev/${name}]: `)).toBe(true);
    expect(problem?.message).toContain(remedy);
    expect(parseRoute(annotated(name, value)).route?.matches).toHaveLength(1);
  });

  test.each([
    [
      { ignoreCidrs: ["10.0.0.0/8", "10/8"] },
      'interceptor.use.ignoreCidrs[1]: "10/8" is not an address range',
    ],
    [{ ignorePaths: [" "] }, 'interceptor.use.ignorePaths[0]: "" is not a path prefix'],
    [{ ignoreUserAgents: [""] }, 'interceptor.use.ignoreUserAgents[0]: "" is not a part of a user agent'],
  ])("of the shard, %j, is refused by field", (use, message) => {
    const values = JSON.stringify({ selector: { all: true }, interceptor: { use } });
    expect(() => parseConfig(values, "blue")).toThrow(message);
  });
});
