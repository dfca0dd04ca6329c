import { beforeAll, expect, test } from "@jest/globals";
import { DRAIN_ANNOTATION } from "../../../shared/api/names.ts";
import { HPAS, SHARDS } from "../../../shared/api/resources.ts";
import type { Mark } from "../../support/audit.ts";
import { template } from "../../support/chart.ts";
import { unique, useSandbox, waitFor, type App } from "../../support/index.ts";
import { DEPLOYMENTS } from "../../support/resources.ts";
import type { ShardRelease } from "../../support/shard.ts";

const sb = useSandbox();
const name = unique("piped");
let release: ShardRelease;
let values: Record<string, unknown>;
let tenant: string;
let token: string;
let app: App;
let mark: Mark;

const asInstaller = () => [`--kube-token=${token}`];
const options = () => ({ args: [...asInstaller(), "--wait", "--timeout=2m"] });
const helm = (...args: string[]) => sb.helm(...args, `--namespace=${release.namespace}`, ...asInstaller());
const interceptor = <T = any>(resource: typeof HPAS) =>
  sb.kube.get<T>(resource, release.namespace, `shardgate-${name}-interceptor`);

beforeAll(async () => {
  const home = await sb.namespace("home", { "pod-security.kubernetes.io/enforce": "restricted" });
  tenant = await sb.namespace("tenant", {});
  const account = `shardgate-${name}-installer`;
  await sb.kubectl("create", "serviceaccount", account, `--namespace=${home}`);
  token = (await sb.kubectl("create", "token", account, `--namespace=${home}`)).trim();
  values = {
    selector: { namespaces: [tenant] },
    gateway: { parentRefs: [{ name: "shared", namespace: "shardgate-system" }] },
    handover: { drainPeriod: "1s", gracePeriod: "1s" },
    interceptor: { autoscaling: { enabled: true, minReplicas: 1 } },
    scaling: { chooseVictims: true },
  };
  const installer = { serviceAccount: `${home}/${account}` };
  await sb.apply(
    await template(
      { ...values, installer },
      { release: name, namespace: home, args: ["--show-only=templates/installer.yaml"] },
    ),
  );
  release = sb.release(name, home, values);
  mark = await sb.audit.mark();
});

test("a value that only the services can judge stops the install, with its path and remedy", async () => {
  await expect(release.upgrade({ selector: { labels: "tier in web" } }, options())).rejects.toThrow(
    /selector.labels: cannot read .*tier in web.*; write clauses such as/,
  );
  expect(await sb.kube.get(SHARDS, "shardgate-system", name)).toBeUndefined();
  // The failed Job stays for a day, for those whose tool does not show its output.
  await sb.kubectl("delete", "job", `shardgate-${name}-pre-install`, `--namespace=${release.namespace}`);
});

test("the installer's roles are enough to install with autoscaling on, and to run helm test", async () => {
  await release.upgrade({}, options());
  expect((await interceptor(HPAS)).spec.maxReplicas).toBe(10);
  expect(await helm("test", name)).toMatch(/Phase:\s+Succeeded/);
});

test("a drain survives an upgrade", async () => {
  const drain = (value: string | null) =>
    sb.patch(SHARDS, "shardgate-system", name, { metadata: { annotations: { [DRAIN_ANNOTATION]: value } } });
  await drain("true");
  await release.upgrade({ networkPolicy: { enabled: false } }, { args: [...asInstaller(), "--no-hooks"] });
  expect(await release.object()).toMatchObject({ metadata: { annotations: { [DRAIN_ANNOTATION]: "true" } } });
  await drain(null);
});

test("an upgrade takes effect, and a rollback undoes it", async () => {
  app = await sb.app({ namespace: tenant });
  const coldStart = async () => (await app.request()).headers["x-keda-http-cold-start"];
  expect(await coldStart()).toBe("true");
  await release.upgrade(
    { interceptor: { coldStartHeader: false, autoscaling: { enabled: false } } },
    options(),
  );
  await waitFor(async () => expect(await coldStart()).toBeUndefined());
  expect(await interceptor(HPAS)).toBeUndefined();

  await helm("rollback", name, "--wait");
  await waitFor(async () => expect(await coldStart()).toBe("false"));
  expect(await interceptor(HPAS)).toBeDefined();
});

test("the installer cannot touch another shard, or give itself more", async () => {
  const kubectl = (...args: string[]) => sb.kubectl(...args, `--token=${token}`, "--dry-run=server");
  await expect(kubectl("delete", "shard/general", "--namespace=shardgate-system")).rejects.toThrow(
    "Forbidden",
  );
  await expect(
    kubectl("create", "role", "more", "--verb=get", "--resource=secrets", `--namespace=${tenant}`),
  ).rejects.toThrow("not currently held");
});

test("an uninstall leaves the tenant's objects, and nothing of the shard", async () => {
  await helm("uninstall", name, "--wait");
  expect(await app.condition()).toMatchObject({ status: "False", reason: "Unclaimed" });
  expect(await sb.kube.get(DEPLOYMENTS, tenant, app.name)).toBeDefined();

  const kinds =
    "deployments,services,configmaps,serviceaccounts,roles,rolebindings,jobs,hpa,pdb,networkpolicies,shards";
  const selector = `--selector=app.kubernetes.io/instance=${name},app.kubernetes.io/component!=installer`;
  await waitFor(async () =>
    expect(await sb.kubectl("get", kinds, "--all-namespaces", selector, "--output=name")).toBe(""),
  );
});

test("none of Helm's requests was forbidden", async () => {
  const requests = (await sb.audit.since(mark, { shard: name, component: "installer" })).filter(({ agent }) =>
    /^helm/i.test(agent),
  );
  expect(requests).toContainEqual(
    expect.objectContaining({ verb: "delete", resource: "horizontalpodautoscalers" }),
  );
  expect(requests.filter(({ forbidden }) => forbidden)).toEqual([]);
});
