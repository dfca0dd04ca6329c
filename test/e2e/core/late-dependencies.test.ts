import { expect, test } from "@jest/globals";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { START } from "../../support/audit.ts";
import { runCli } from "../../support/cli.ts";
import { usePrivateSandbox, waitFor } from "../../support/index.ts";
import { answers, reported } from "../../support/ownership.ts";

const sb = usePrivateSandbox({ crds: false });

test("a shard that starts without Redis and the Gateway API says so, and converges as they come", async () => {
  const redis = await waitFor(async () => (await sb.redis())?.ready && sb.redis());
  await redis.stop();
  // A shard may be upgraded before the platform chart. This kind is optional, so its absence is no fault.
  await sb.kubectl("delete", "crd", "environments.shardgate.dev");
  const [namespace, plain] = [await sb.namespace("late"), await sb.namespace("plain", { routing: "own" })];
  const [shard, withoutGateway] = await Promise.all([
    sb.installShard("late", { selector: { namespaces: [namespace] } }),
    sb.installShard("plain", { selector: { namespaceSelector: "routing=own" }, gateway: { parentRefs: [] } }),
  ]);
  const degraded = async () =>
    findCondition((await shard.object()).status?.conditions, "Degraded")?.message ?? "";
  const app = await sb.app({ namespace, wait: false });

  await waitFor(async () =>
    expect(await degraded()).toMatch(/httproutes.*install its CRD.*cannot use Redis/),
  );
  await answers(sb, app.host, app, { via: await shard.proxy() });
  expect(await app.owner()).toBeUndefined();
  const doctor = await runCli(sb.kubeconfig, ["doctor", "late"]);
  expect(doctor.stdout).toMatch(/failed +CRDs .*httproutes.*\n +remedy: install the Gateway API/);
  expect(doctor.stdout).toMatch(/failed +Redis +the controller cannot use Redis/);

  await redis.start();
  expect(await reported(app, "CRDMissing")).toContain("install its CRD");

  const unpublished = await sb.app({ namespace: plain, wait: false });
  await reported(unpublished, "Served");
  await answers(sb, unpublished.host, unpublished, { via: await withoutGateway.proxy() });
  expect(
    (await sb.audit.since(START, { shard: "plain", component: "controller" })).filter(({ group }) =>
      group.startsWith("gateway."),
    ),
  ).toEqual([]);
  await waitFor(async () => (await withoutGateway.object()).status?.health === "Healthy");

  await sb.installCrds();
  await app.ready();
  await answers(sb, app.host, app);
  await waitFor(async () => expect((await shard.object()).status?.health).toBe("Healthy"));
  for (const pod of await shard.pods())
    expect(pod.object.status?.containerStatuses?.[0]?.restartCount).toBe(0);
});
