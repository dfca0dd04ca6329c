import { expect, test } from "@jest/globals";
import { crd } from "../../../tools/sandbox/stand-in-crds.ts";
import { TRAFFIC_SPLITS } from "../../../shared/api/resources.ts";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { runCli } from "../../support/cli.ts";
import { usePrivateSandbox, waitFor } from "../../support/index.ts";
import { atRest, reported } from "../../support/ownership.ts";

const GROUP = "gateway.networking.k8s.io";
const sb = usePrivateSandbox({ crds: false });

const object = (properties: object) => ({ type: "object", properties });
const anything = { type: "object", "x-kubernetes-preserve-unknown-fields": true };
const listOf = (items: object, maxItems?: number) => ({ type: "array", items, maxItems });

/** An HTTPRoute CRD that prunes and limits as the standard channel's does, before v1.2 or since v1.3. */
function httpRouteCrd(current: boolean): object {
  const requestMirror = object({ backendRef: anything, ...(current && { percent: { type: "integer" } }) });
  const rule = object({
    matches: listOf(anything, current ? 64 : 8),
    backendRefs: listOf(anything),
    filters: listOf(object({ type: { type: "string" }, requestMirror })),
    ...(current && { timeouts: anything }),
  });
  const spec = object({
    parentRefs: listOf(anything),
    hostnames: listOf({ type: "string" }),
    rules: listOf(rule, 16),
  });
  return crd(GROUP, "HTTPRoute", "httproutes", ["v1"], spec);
}

test("a shard reports an older HTTPRoute CRD, writes only what that keeps, and follows its upgrade", async () => {
  await sb.apply(httpRouteCrd(false), crd(GROUP, "ReferenceGrant", "referencegrants", ["v1beta1"]));
  const namespace = await sb.namespace("older");
  const shard = await sb.installShard("older", {
    selector: { namespaces: [namespace] },
    gateway: { mirror: "gateway" },
    controller: { resyncPeriod: "1s" },
  });
  const degraded = async () => findCondition((await shard.object()).status?.conditions, "Degraded");
  const doctor = async () => (await runCli(sb.kubeconfig, ["doctor", "older"])).stdout;
  const fault =
    "the HTTPRoute CRD lacks spec.rules.timeouts, lacks spec.rules.filters.requestMirror.percent, allows 8 matches a rule";
  const remedy = "upgrade the Gateway API's CRDs to v1.3 or later";
  await waitFor(async () =>
    expect(await degraded()).toMatchObject({ reason: "GatewayAPIOutdated", message: `${fault}; ${remedy}` }),
  );
  expect(await doctor()).toMatch(
    new RegExp(`failed +CRDs +GatewayAPIOutdated: ${fault}\n +remedy: ${remedy}`),
  );

  const pathPrefixes = Array.from({ length: 20 }, (_, i) => `/p${i}`);
  const app = await sb.app({ namespace, spec: { pathPrefixes }, wait: false });
  const shadow = await sb.app({ namespace, wait: false });
  const spec = { backends: [{ name: app.name }], mirrors: [{ name: shadow.name, percent: 10 }] };
  await sb.kube.create(TRAFFIC_SPLITS, { metadata: { namespace, name: "copied" }, spec });
  await sb.kubectl(
    "wait",
    "trafficsplit/copied",
    `--namespace=${namespace}`,
    "--for=condition=Ready",
    "--timeout=60s",
  );
  await reported(app, "Served");
  const state = async () => ({
    rules: (await app.httpRoutes())[0]?.spec.rules.map(({ matches, timeouts }: any) => [
      matches.length,
      timeouts,
    ]),
    mirrorBy: (await sb.kube.get<any>(TRAFFIC_SPLITS, namespace, "copied")).status.accepted.mirrorBy,
  });
  expect(await state()).toEqual({
    rules: [8, 8, 4].map((size) => [size, undefined]),
    mirrorBy: "interceptor",
  });

  await atRest(shard);
  const mark = await sb.audit.mark();
  await shard.restart("controller");
  await waitFor(
    async () =>
      (await shard.metric("controller", "shardgate_reconciles_total", { kind: "HTTPScaledObject" })) >= 6,
  );
  expect(await sb.audit.writesSince(mark, { resource: "httproutes" })).toEqual([]);

  await sb.apply(httpRouteCrd(true));
  await waitFor(async () =>
    expect(await state()).toEqual({ rules: [[20, { request: "0s" }]], mirrorBy: "gateway" }),
  );
  await waitFor(async () => expect((await degraded())?.reason).not.toBe("GatewayAPIOutdated"));
  expect(await doctor()).not.toContain("GatewayAPIOutdated");
});
