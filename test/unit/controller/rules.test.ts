import { describe, expect, test } from "@jest/globals";
import { appNeedsOf } from "../../../services/controller/reconcilers/route/http-routes/app-needs.ts";
import { forwardingOf } from "../../../services/controller/reconcilers/route/http-routes/forwarding.ts";
import { desiredRoutes } from "../../../services/controller/reconcilers/route/http-routes/desired.ts";
import { findGatewayRefusal } from "../../../services/controller/reconcilers/route/status.ts";
import { keyOf } from "../../../shared/api/meta.ts";
import { parseRoute } from "../../../shared/api/parse-route.ts";
import { parseConfig } from "../../../shared/config/load.ts";
import { Store } from "../../../shared/kube/store.ts";
import type { Peer } from "../../../shared/model/peer.ts";
import { peer } from "../../support/objects.ts";

const [here, there] = [peer("here", { h2cPort: 8082 }), peer("there", { h2cPort: 8082 })];
const withoutH2c = peer("older");
const H2C = "kubernetes.io/h2c";

interface Member {
  request?: string;
  appProtocol?: string;
  host?: string;
  headers?: object[];
  shard?: Peer;
  mirror?: boolean;
}

const configOf = ({ gateway, ...values }: any) =>
  parseConfig(
    JSON.stringify({
      selector: { all: true },
      gateway: { parentRefs: [{ name: "g" }], ...gateway },
      ...values,
    }),
    here.name,
  );

/** The rules of the first member's HTTPRoute. Several members form a split. */
function rulesOf(members: Member[], values: object = {}) {
  const [objects, services] = [new Store<any>(), new Store<any>()];
  const listed = members.map(
    ({ request, appProtocol, host = "shop.test", headers, shard = here, mirror }, i) => {
      const metadata = { name: `m${i}`, namespace: "store", uid: `uid-${i}` };
      const spec = {
        target: { service: metadata.name, portName: "web" },
        rules: [{ hosts: [host], headers }],
        scalingMetric: { concurrency: { targetValue: 1 } },
        timeouts: { request },
      };
      const resource: any = { kind: "InterceptorRoute", metadata, spec };
      const ports = [
        { name: "other", port: 81, appProtocol: H2C },
        { name: "web", port: 80, appProtocol },
      ];
      objects.set(resource);
      services.set({ kind: "Service", metadata, spec: { ports } });
      return { resource, key: keyOf(resource), shard, mirror, weight: 1, percent: 100, byGateway: false };
    },
  );
  const parent = listed[0]!.resource;
  const head = parseRoute(parent).route!;
  const { backends = [], mirrors = [] } = Object.groupBy(listed, ({ mirror }) =>
    mirror ? "mirrors" : "backends",
  );
  const split = { key: "TrafficSplit/store/s", id: "id", head, backends, mirrors, published: true };
  const forwarding = forwardingOf(here, listed.length > 1 ? split : undefined);
  const config = configOf(values);
  const needs = appNeedsOf({ config, services, view: { stores: { objects } } }, head, forwarding);
  return desiredRoutes(config, { parent, name: "m0", matches: head.matches, forwarding, needs })[0]!.spec
    .rules!;
}

describe("the gateway's request timeout", () => {
  const limited = { interceptor: { timeouts: { request: "1m" } } };

  test.each<[string, Member[], object, string]>([
    ["is off by default", [{}], {}, "0s"],
    ["is a little over the object's", [{ request: "30s" }], limited, "35s"],
    ["is a little over the shard's", [{}], limited, "1m5s"],
    ["is off if the object turns the shard's off", [{ request: "0s" }], limited, "0s"],
    ["has no fraction", [{ request: "1500us" }], {}, "6s"],
    ["has no more than five digits in a row", [{ request: "576h" }], {}, "576h5s"],
    ["suits a split's slowest backend", [{}, { request: "2m", shard: there }], limited, "2m5s"],
    ["is off if a backend takes another shard's default", [{}, { shard: there }], limited, "0s"],
    ["is off while a backend's spec is invalid", [{}, { request: "soon" }], limited, "0s"],
    ["does not wait for a mirror", [{}, { request: "1h", mirror: true }], limited, "1m5s"],
  ])("%s", (_, members, values, request) => {
    expect(rulesOf(members, values)[0]!.timeouts).toEqual({ request });
  });

  test.each([{ request: "5m" }, { backendRequest: "2m" }, { request: "0s", backendRequest: "2m" }])(
    "gives way to routeTemplate.timeouts %j",
    (timeouts) => {
      const gateway = { routeTemplate: { timeouts } };
      expect(rulesOf([{ request: "30s" }], { gateway })[0]!.timeouts).toEqual(timeouts);
    },
  );

  test("is left out for a gateway that does not support it, and a refusal names that setting", () => {
    expect(rulesOf([{}], { gateway: { supports: { timeouts: false } } })[0]!.timeouts).toBeUndefined();
    const conditions = [{ type: "Accepted", status: "False", reason: "UnsupportedValue" }];
    const route: any = {
      metadata: { name: "m0" },
      status: { parents: [{ parentRef: { name: "g" }, conditions }] },
    };
    expect(findGatewayRefusal([route])?.message).toContain("gateway.supports");
  });

  test("in the values cannot be shorter than one attempt's", () => {
    const timeouts = { request: "1m", backendRequest: "61s" };
    expect(() => configOf({ gateway: { routeTemplate: { timeouts } } })).toThrow(
      /gateway.routeTemplate.timeouts.backendRequest: must not be longer than request/,
    );
  });
});

describe("the ports of each rule", () => {
  const many = Array.from({ length: 16 }, (_, i) => ({ name: `h${i}`, value: "x" }));
  const portsOf = (...args: Parameters<typeof rulesOf>) =>
    rulesOf(...args).map(({ backendRefs }) => backendRefs!.map(({ port }) => port).join());

  test.each<[string, Member[], string[]]>([
    ["an HTTP/1.1 app", [{ appProtocol: "http" }], ["8080"]],
    ["an HTTP/2 app", [{ appProtocol: H2C }], ["8082", "8080"]],
    ["a gRPC app", [{ appProtocol: "GRPC" }], ["8082", "8080"]],
    ["a split with one HTTP/2 backend", [{}, { appProtocol: H2C, shard: there }], ["8082,8082", "8080,8080"]],
    [
      "a split with a shard that has no h2c port",
      [{ appProtocol: H2C }, { shard: withoutH2c }],
      ["8082,8080", "8080,8080"],
    ],
    ["a split whose mirror alone speaks HTTP/2", [{}, { appProtocol: H2C, mirror: true }], ["8080"]],
    ["a wildcard host, which must not outrank others", [{ appProtocol: H2C, host: "*.test" }], ["8080"]],
    ["any host", [{ appProtocol: H2C, host: "*" }], ["8080"]],
    ["a match on the Upgrade header", [{ appProtocol: H2C, headers: [{ name: "Upgrade" }] }], ["8080"]],
    ["a match with no room for another header", [{ appProtocol: H2C, headers: many }], ["8080"]],
  ])("for %s", (_, members, ports) => {
    expect(portsOf(members)).toEqual(ports);
  });

  test.each(["*.test", "*"])("for the host %s behind a gateway that ranks exact hosts first", (host) => {
    const gateway = { supports: { hostPrecedence: true } };
    expect(portsOf([{ appProtocol: H2C, host }], { gateway })).toEqual(["8082", "8080"]);
  });

  test("for a gateway that does not support h2c", () => {
    expect(portsOf([{ appProtocol: H2C }], { gateway: { supports: { h2c: false } } })).toEqual(["8080"]);
  });
});
