/** With SHARDGATE_CRDS set, the real CRDs fill in the defaults here. */
import { beforeAll, expect, test } from "@jest/globals";
import { patchFor, withAppliedNote } from "../../../services/controller/compare.ts";
import { componentName, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { HTTP_ROUTES, LEASES, REFERENCE_GRANTS, SCALED_OBJECTS } from "../../../shared/api/resources.ts";
import { crd } from "../../../tools/sandbox/stand-in-crds.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { atRest } from "../../support/ownership.ts";

const sb = useSandbox();
let shard: ShardRelease;
let namespace: string;
let app: App;

beforeAll(async () => {
  namespace = await sb.namespace("repair", {});
  // The server fills in a default for each field that these leave out.
  const backendRef = { name: "copies", port: 8080 };
  const filters = [
    { type: "RequestMirror", requestMirror: { backendRef, fraction: { numerator: 1 } } },
    { type: "CORS", cors: { allowOrigins: ["https://example.com"] } },
  ];
  shard = await sb.installShard(unique("repair"), {
    selector: { namespaces: [namespace] },
    gateway: { routeTemplate: { filters } },
    scaling: { mode: "keda" },
    controller: { resyncPeriod: "1s" },
    leaderElection: { leaseDuration: "3s" },
  });
  app = await sb.app({ namespace, wait: false });
  await waitFor(async () => (await sb.kube.get(SCALED_OBJECTS, namespace, app.name)) !== undefined);
});

async function writesToChildren(mark: Parameters<typeof sb.audit.writesSince>[0]): Promise<string[]> {
  const reconciles = () =>
    shard.metric("controller", "shardgate_reconciles_total", { kind: app.resource.kind });
  const before = await reconciles();
  await waitFor(async () => (await reconciles()) >= before + 2);
  await atRest(shard);
  return (await sb.audit.writesSince(mark, { shard: shard.name, component: "controller" }))
    .filter(({ group }) => ["gateway.networking.k8s.io", "keda.sh"].includes(group))
    .map(({ verb, resource }) => `${verb} ${resource}`);
}

test("the API server's defaults cause no write", async () => {
  await waitFor(async () =>
    expect(await writesToChildren({ offset: 0, time: 0 })).toEqual([
      "create referencegrants",
      "create httproutes",
      "create scaledobjects",
    ]),
  );
});

test("a field that is added by hand to a child goes away, and then nothing more is written", async () => {
  const route = [HTTP_ROUTES, namespace, app.name] as const;
  const scaledObject = [SCALED_OBJECTS, namespace, app.name] as const;
  const grant = [REFERENCE_GRANTS, shard.namespace, `shardgate-${shard.name}.${namespace}`] as const;
  const setHeader = { type: "RequestHeaderModifier", requestHeaderModifier: { remove: ["a"] } };
  for (const [[resource, home, name], path, value] of [
    [route, "rules/0/matches/0/method", "GET"],
    [route, "rules/0/matches/0/method", "GET"],
    [route, "rules/0/matches/0/queryParams", [{ name: "a", value: "b" }]],
    [route, "rules/0/backendRefs/0/filters", [setHeader]],
    [route, "rules/0/backendRefs/0/weight", 0],
    [route, "rules/0/timeouts/backendRequest", "1s"],
    [route, "parentRefs/0/sectionName", "other"],
    [scaledObject, "triggers/0/metadata/more", "1"],
    [scaledObject, "triggers/0/metricType", "Value"],

    [grant, "to/-", { group: "", kind: "Secret" }],
  ] as const) {
    const readSpec = async () => (await sb.kube.get<any>(resource, home, name)).spec;
    const spec = await readSpec();
    const patch = JSON.stringify([{ op: "add", path: `/spec/${path}`, value }]);
    await sb.kubectl(
      "patch",
      resource.plural,
      name,
      `--namespace=${home}`,
      "--type=json",
      `--patch=${patch}`,
    );
    await waitFor(async () => expect(await readSpec()).toEqual(spec));
  }
  expect(await writesToChildren(await sb.audit.mark())).toEqual([]);
});

test("a default that the controller does not know costs one write, and does not hide an edit", async () => {
  const widgets = { apiVersion: "repair.example.com/v1", kind: "Widget", plural: "widgets" };
  const properties = {
    size: { type: "integer" },
    edit: { type: "string" },
    novel: { type: "string", default: "yes" },
  };
  const parts = { type: "array", items: { type: "object", properties } };
  await sb.apply(
    crd("repair.example.com", widgets.kind, widgets.plural, ["v1"], {
      type: "object",
      properties: { parts },
    }),
  );
  const desired = { metadata: { namespace, name: "widget" }, spec: { parts: [{ size: 1 }] } };
  let live = await waitFor(() => sb.kube.create(widgets, withAppliedNote(desired)));
  const writesUntilSettled = async (): Promise<number> => {
    let writes = 0;
    for (let patch; writes < 5 && (patch = patchFor(live, desired)); writes++)
      live = await sb.kube.patch(widgets, live, patch);
    expect(live.spec).toEqual({ parts: [{ size: 1, novel: "yes" }] });
    return writes;
  };
  expect(await writesUntilSettled()).toBe(1);
  live = await sb.kube.patch(widgets, live, { spec: { parts: [{ size: 1, edit: "by hand" }] } });
  expect(await writesUntilSettled()).toBe(2);
});

test("a Shard that is deleted comes back with an upgrade, and its controller leads again", async () => {
  const lease = () => sb.kube.get<any>(LEASES, SYSTEM_NAMESPACE, componentName(shard.name, "controller"));
  const { uid } = (await lease()).metadata;
  await sb.kubectl("delete", "shard", shard.name, `--namespace=${SYSTEM_NAMESPACE}`);
  await waitFor(async () => (await lease())?.metadata.uid !== uid);
  await waitFor(async () =>
    expect((await shard.logs("controller")).map(({ msg }) => msg)).toContain("no longer leading"),
  );

  await shard.upgrade({}, { args: ["--no-hooks"] });
  await app.patch({ spec: { pathPrefixes: ["/again"] } });
  await waitFor(async () => (await app.httpRoutes())[0]?.spec.rules[0].matches[0].path.value === "/again");
  // So an uninstall still takes the Lease with it.
  expect((await lease()).metadata.ownerReferences).toMatchObject([
    { uid: (await shard.object()).metadata.uid },
  ]);
});
