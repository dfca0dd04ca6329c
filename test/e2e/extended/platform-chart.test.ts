import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { render } from "../../support/chart.ts";
import { usePrivateSandbox, waitFor } from "../../support/index.ts";

const sb = usePrivateSandbox({ crds: false });
const helm = (...args: string[]) => sb.helm(...args, "--namespace=shardgate-system");
const upgrade = (...args: string[]) =>
  helm("upgrade", "--install", "shardgate", join(ROOT, "charts/platform"), ...args);

test("the built-in roles cover a tenant's resources, and never Shards", async () => {
  const namespace = await sb.namespace("tenant");
  for (const role of ["admin", "edit", "view"]) {
    await sb.kubectl(
      "create",
      "rolebinding",
      role,
      `--clusterrole=${role}`,
      `--user=tenant-${role}`,
      `--namespace=${namespace}`,
    );
  }
  const allowed = async (role: string, verb: string, group: string, resource: string) => {
    const body = {
      spec: { user: `tenant-${role}`, resourceAttributes: { namespace, verb, group, resource } },
    };
    return (
      await sb.kube.call<any>({
        method: "POST",
        path: "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        body,
      })
    ).status.allowed;
  };
  for (const resource of [
    ["http.keda.sh", "httpscaledobjects"],
    ["http.keda.sh", "interceptorroutes"],
    ["shardgate.dev", "trafficsplits"],
  ] as [string, string][]) {
    await waitFor(() => allowed("admin", "create", ...resource));
    await waitFor(() => allowed("edit", "patch", ...resource));
    await waitFor(() => allowed("view", "list", ...resource));
    expect(await allowed("view", "patch", ...resource)).toBe(false);
  }
  expect(await allowed("admin", "create", "shardgate.dev", "shards")).toBe(false);
});

test("an upgrade brings CRDs up to date", async () => {
  const crd = "crd/trafficsplits.shardgate.dev";
  const columns = () =>
    sb.kubectl("get", crd, "--output=jsonpath={.spec.versions[0].additionalPrinterColumns}");
  const current = await columns();
  await sb.kubectl(
    "patch",
    crd,
    "--type=json",
    '--patch=[{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]',
  );
  expect(await columns()).not.toBe(current);
  await upgrade("--force-conflicts");
  expect(await columns()).toBe(current);
});

test("neither skipping the add-on's CRDs nor uninstalling deletes a tenant's object, and a new install adopts the CRDs", async () => {
  const app = await sb.app({ namespace: await sb.namespace("tenant"), wait: false });
  const { uid } = (await app.object()).metadata;

  await upgrade("--set=crds.routeObjects=false");
  expect(await helm("get", "manifest", "shardgate")).not.toContain("name: httpscaledobjects.http.keda.sh");
  await helm("uninstall", "shardgate", "--wait");
  await upgrade();
  expect((await app.object()).metadata.uid).toBe(uid);
});

test("installed elsewhere, the chart makes shardgate-system and keeps it", async () => {
  const namespace = (await render({}, { chart: "platform" })).find(({ kind }) => kind === "Namespace");
  expect(namespace.metadata).toMatchObject({
    name: "shardgate-system",
    annotations: { "helm.sh/resource-policy": "keep" },
  });
});
