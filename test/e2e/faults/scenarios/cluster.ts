/** Scenarios in which an administrator deletes something that a shard needs. */
import { globSync, writeFileSync } from "node:fs";
import { expect } from "@jest/globals";
import { INTERCEPTOR_ROUTES, NAMESPACES } from "../../../../shared/api/resources.ts";
import { waitFor } from "../../../support/index.ts";
import { routeTo } from "../support/churn.ts";
import { PATIENT, type Scenario, type Stage } from "../support/stage.ts";

/** Creates an object for `beta` in the doomed namespace, and waits for its claim. */
async function claimedInDoomed({ sandbox, doomed }: Stage, name: string): Promise<void> {
  await sandbox.kube.create(INTERCEPTOR_ROUTES, routeTo(doomed, name, { track: "beta" }));
  await waitFor(async () => {
    const { metadata, status } = await sandbox.kube.get<any>(INTERCEPTOR_ROUTES, doomed, name);
    expect(status.conditions[0].reason).toBe("ServiceNotFound");
    expect(metadata.labels["shardgate.dev/owner"]).toBe("beta");
  }, PATIENT);
}

function losesRoles(
  what: string,
  take: (stage: Stage) => Promise<unknown>,
  prepare?: (stage: Stage) => Promise<unknown>,
): Scenario {
  return {
    name: `${what}: it is reported with the helm upgrade that mends it, and the other namespaces go on`,
    async run(stage) {
      const { beta, doomed } = stage;
      const id = stage.churn.changes;
      await claimedInDoomed(stage, `before-${id}`);
      await take(stage);
      await waitFor(async () => {
        const message = await stage.degraded(beta, "Forbidden");
        expect(message).toContain(doomed);
        expect(message).toContain("helm upgrade");
      });
      // The API server checks a watch's rights only when it starts.
      await stage.apiProxy("expire");
      await stage.moreChanges(6);
      await stage.catchesUp();

      await prepare?.(stage);
      await beta.upgrade();
      await stage.degraded(beta);
      await claimedInDoomed(stage, `after-${id}`);
    },
  };
}

const crdRemoved: Scenario = {
  name: "a CRD is removed and restored: it is reported, everything else goes on, and the shards recover",
  async run(stage) {
    const { sandbox, alpha, beta, red } = stage;
    const name = "trafficsplits.shardgate.dev";
    const { apiVersion, kind, spec } = JSON.parse(await sandbox.kubectl("get", "crd", name, "--output=json"));
    await sandbox.kubectl("delete", "crd", name);
    for (const shard of [alpha, beta]) expect(await stage.degraded(shard, "CRDMissing")).toContain(name);
    await stage.moreChanges(6);
    await stage.catchesUp();

    await sandbox.apply({ apiVersion, kind, metadata: { name }, spec });
    for (const shard of [alpha, beta]) await stage.degraded(shard);
    const split = { metadata: { namespace: red, name: "probe" }, spec: { backends: [{ name: "absent" }] } };
    await sandbox.apply({ apiVersion: "shardgate.dev/v1alpha1", kind: "TrafficSplit", ...split });
    await waitFor(async () =>
      expect(await sandbox.kubectl("get", "trafficsplit", "-n", red, "probe", "--output=json")).toContain(
        "MemberNotFound",
      ),
    );
    await sandbox.kubectl("delete", "trafficsplit", "-n", red, "probe");
  },
};

const tokenRotated: Scenario = {
  name: "a token is revoked and rotated: the controller takes up the new one without a restart",
  async run(stage) {
    const { sandbox, beta } = stage;
    const [pod] = await beta.pods("controller");
    const account = ["shardgate-beta-controller", `--namespace=${beta.namespace}`];
    const manifest = JSON.parse(await sandbox.kubectl("get", "serviceaccount", ...account, "--output=json"));
    const { name, namespace, labels, annotations } = manifest.metadata;
    const files = globSync(sandbox.layout.state(`pods/${pod!.object.metadata!.uid}/volumes/*/token`));
    expect(files).toHaveLength(1);

    // A token names its account's uid, so an account that is made anew voids it.
    await sandbox.kubectl("delete", "serviceaccount", ...account);
    await sandbox.apply({ ...manifest, metadata: { name, namespace, labels, annotations } });
    await waitFor(() => expect(pod!.logText()).toContain("Unauthorized"));
    writeFileSync(files[0]!, await sandbox.kubectl("create", "token", ...account, "--duration=2h"));
    await stage.moreChanges(6);
    await stage.catchesUp();
  },
};

export const CLUSTER_FAULTS: Scenario[] = [
  losesRoles("a Role is revoked", ({ sandbox, doomed }) =>
    sandbox.kubectl("delete", "roles", `--namespace=${doomed}`, "--all"),
  ),
  losesRoles(
    "a namespace is deleted",
    ({ sandbox, doomed }) => sandbox.kubectl("delete", "namespace", doomed),
    ({ sandbox, doomed }) =>
      sandbox.kube.create(NAMESPACES, { metadata: { name: doomed, labels: { tenancy: "shared" } } }),
  ),
  crdRemoved,
  tokenRotated,
];
