import { beforeAll, expect, test } from "@jest/globals";
import { findCondition } from "../../../shared/kube/conditions.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { answers } from "../../support/ownership.ts";

const sb = useSandbox();
let shard: ShardRelease;
let apps: [App, App];

beforeAll(async () => {
  const namespaces = [await sb.namespace("one", {}), await sb.namespace("two", {})] as const;
  shard = await sb.installShard(unique("denied"), {
    selector: { namespaces },
    handover: { failoverAfter: "7s" },
  });
  apps = [await sb.app({ namespace: namespaces[0] }), await sb.app({ namespace: namespaces[1] })];
});

/** Deletes a RoleBinding, and waits until the API server acts on that. Gives a function that puts it back. */
async function revoke(namespace: string, component: string, suffix = ""): Promise<() => Promise<unknown>> {
  const account = `shardgate-${shard.name}-${component}`;
  const [name, scope] = [account + suffix, `--namespace=${namespace}`];
  await sb.kubectl("delete", "rolebinding", name, scope);
  const user = `--as=system:serviceaccount:${shard.namespace}:${account}`;
  await waitFor(() => expect(sb.kubectl("get", "endpointslices", scope, user)).rejects.toThrow(/forbidden/));
  const subject = `--serviceaccount=${shard.namespace}:${account}`;
  return () => sb.kubectl("create", "rolebinding", name, scope, `--role=${name}`, subject);
}

test.each(["interceptor", "scaler"] as const)(
  "a new %s that may read no namespace leaves the work to the old one, and starts once it may read one",
  async (component) => {
    const [old] = await shard.pods(component);
    const restoreFirst = await revoke(apps[0].namespace, component);
    const restoreSecond = await revoke(apps[1].namespace, component);
    const deployment = `deployment/shardgate-${shard.name}-${component}`;
    await sb.kubectl("rollout", "restart", deployment, `--namespace=${shard.namespace}`);

    const state = await waitFor(async () => {
      const fresh = (await shard.pods(component)).find(({ name }) => name !== old!.name);
      if (fresh?.ready) return "ready";
      return Boolean(fresh?.logs().some(({ msg }) => msg.startsWith("not starting"))) && "waiting";
    });
    expect(state).toBe("waiting");
    if (component === "interceptor") await answers(sb, apps[0].host, apps[0]);

    await restoreSecond();
    await shard.rolledOut();
    await answers(sb, apps[1].host, apps[1]);
    await restoreFirst();
    await answers(sb, apps[0].host, apps[0]);
  },
);

test("a controller that may not list its interceptors says so, and does not take them to be gone", async () => {
  await revoke(shard.namespace, "controller", "-own");
  await shard.restart("controller");
  const condition = async (type: string) => findCondition((await shard.object()).status?.conditions, type);
  await waitFor(async () =>
    expect((await condition("Degraded"))?.message).toMatch(/not allowed.*endpointslices/),
  );

  // The leader renews its Lease every 1.5 s, so `failoverAfter` has passed after this many renewals.
  const mark = await sb.audit.mark();
  const renewals = { shard: shard.name, component: "controller", verb: "patch", resource: "leases" };
  await waitFor(async () => (await sb.audit.since(mark, renewals)).length > 6);
  expect(await condition("Ready")).toMatchObject({ status: "True" });
});
