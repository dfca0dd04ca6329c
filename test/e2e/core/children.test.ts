import { beforeAll, expect, test } from "@jest/globals";
import { HTTP_ROUTES, REFERENCE_GRANTS, SERVICES } from "../../../shared/api/resources.ts";
import { refuseUpdates } from "../../support/admission.ts";
import type { Mark } from "../../support/audit.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";
import { answers, atRest, eventReasons, reported } from "../../support/ownership.ts";

const sb = useSandbox();
let general: ShardRelease;
let namespace: string;

beforeAll(async () => {
  general = sb.shard("general");
  namespace = await sb.namespace("children");
  // The namespace's ReferenceGrant is then in place before any test counts writes.
  await sb.app({ namespace });
});

const child = (app: App) => sb.kube.get<any>(HTTP_ROUTES, app.namespace, app.name);

async function writesTo(app: App, mark: Mark) {
  await atRest(general);
  const writes = await sb.audit.writesSince(mark, { namespace: app.namespace });
  return writes
    .filter(({ name }) => name.startsWith(app.name))
    .map(({ verb, resource, code }) => `${verb} ${resource} ${code}`);
}

test.each(["HTTPScaledObject", "InterceptorRoute"] as const)(
  "a new %s costs three writes and one for its state, and garbage collection removes its child",
  async (kind) => {
    const mark = await sb.audit.mark();
    const name = unique("app");
    const annotations = kind === "InterceptorRoute" ? { "shardgate.dev/scale-target": name } : undefined;
    const app = await sb.app({ namespace, kind, name, annotations });
    const { plural } = app.resource;
    // A write shows in the cluster a moment before it does in the audit log.
    await waitFor(async () => (await writesTo(app, mark)).length >= 4);
    expect(await writesTo(app, mark)).toEqual([
      `patch ${plural} 200`,
      "create httproutes 201",
      `patch ${plural}/status 200`,
      `patch ${plural}/status 200`,
    ]);
    expect(await sb.kubectl("get", plural, app.name, `--namespace=${namespace}`)).toMatch(
      /SHARD .* STATE +READY [^]* general .* Asleep +True /,
    );

    await app.delete();
    await waitFor(async () => (await child(app)) === undefined);
  },
);

test("empty values, server defaults and another tool's annotation cause no further write", async () => {
  const spec = { pathPrefixes: [], headers: [], replicas: {}, scalingMetric: {}, timeouts: {} };
  const mark = await sb.audit.mark();
  const app = await sb.app({ namespace, labels: {}, annotations: {}, spec });
  expect((await child(app)).spec.parentRefs[0].kind).toBe("Gateway");
  await sb.patch(HTTP_ROUTES, namespace, app.name, {
    metadata: { annotations: { "example.com/theirs": "1" } },
  });
  await sb.patch(HTTP_ROUTES, namespace, app.name, {
    metadata: { annotations: { "example.com/theirs": "2" } },
  });
  expect((await writesTo(app, mark)).filter((write) => write.includes("httproutes"))).toEqual([
    "create httproutes 201",
  ]);

  await app.patch({ spec: { pathPrefixes: ["/api"] } });
  await waitFor(async () => (await child(app)).spec.rules[0].matches[0].path.value === "/api");
  expect((await child(app)).metadata.annotations["example.com/theirs"]).toBe("2");
});

test("a host, header or label that leaves the parent leaves the child", async () => {
  const hosts = ["a", "b"].map((name) => `${name}.${namespace}.example.com`);
  const labels = { team: "x", "app.kubernetes.io/instance": "shop" };
  const app = await sb.app({
    namespace,
    labels,
    spec: { hosts, headers: [{ name: "X-Track", value: "1" }, { name: "X-Any" }] },
  });
  const before = await child(app);
  expect(before.spec).toMatchObject({
    hostnames: hosts,
    rules: [{ matches: [{ headers: [{ name: "x-any" }, { name: "x-track" }] }] }],
  });
  expect([before.metadata.labels.team, before.metadata.labels["app.kubernetes.io/instance"]]).toEqual([
    "x",
    undefined,
  ]);

  await app.patch({ metadata: { labels: { team: null } }, spec: { hosts: [hosts[0]], headers: null } });
  await waitFor(async () => {
    const { spec, metadata } = await child(app);
    expect([spec.hostnames, spec.rules[0].matches[0].headers ?? [], metadata.labels.team]).toEqual([
      [hosts[0]],
      [],
      undefined,
    ]);
  });
});

test("when a policy refuses a child's update, the old child serves on, Ready says why, and it recovers unaided", async () => {
  const app = await sb.app({ namespace, replicas: 1 });
  const { uid } = (await child(app)).metadata;
  const lift = await refuseUpdates(sb, namespace, "request.kind.kind == 'HTTPRoute'");
  await app.patch({ spec: { hosts: [app.host, `new.${app.host}`] } });

  expect(await reported(app, "ChildRefused")).toContain("frozen by policy");
  await answers(sb, app.host, app);
  await lift();
  await app.ready();
  await answers(sb, `new.${app.host}`, app);
  expect((await child(app)).metadata.uid).toBe(uid);
  expect((await eventReasons(sb, app)).filter((reason) => reason === "ChildRefused")).toHaveLength(1);
});

test("a child that is deleted, edited or stripped of its labels comes back", async () => {
  const app = await sb.app({ namespace });
  const grant = `shardgate-general.${namespace}`;
  for (const [resource, home, name, edit] of [
    [HTTP_ROUTES, namespace, app.name, { hostnames: ["other.example.com"] }],
    [REFERENCE_GRANTS, general.namespace, grant, { to: [{ group: "", kind: "Service" }] }],
  ] as const) {
    const read = () => sb.kube.get<any>(resource, home, name);
    const { spec, metadata } = await read();
    const restored = () =>
      waitFor(async () =>
        expect(await read()).toMatchObject({ spec, metadata: { labels: metadata.labels } }),
      );
    await sb.patch(resource, home, name, { spec: edit });
    await restored();
    await sb.patch(resource, home, name, { metadata: { labels: null } });
    await restored();
    await sb.kube.delete(resource, { metadata: { namespace: home, name } });
    await restored();
  }
});

test("a namespace's ReferenceGrant names only the proxy, and goes with its last route", async () => {
  const own = await sb.namespace("grant");
  const app = await sb.app({ namespace: own });
  const grant = () => sb.kube.get<any>(REFERENCE_GRANTS, general.namespace, `shardgate-general.${own}`);
  expect((await grant()).spec).toEqual({
    from: [{ group: "gateway.networking.k8s.io", kind: "HTTPRoute", namespace: own }],
    to: [{ group: "", kind: "Service", name: "shardgate-general-proxy" }],
  });
  await app.delete();
  await waitFor(async () => (await grant()) === undefined);
});

test("someone else's HTTPRoute under the child's name is left untouched, and reported", async () => {
  const theirs = await sb.kube.create<any>(HTTP_ROUTES, {
    metadata: { namespace, name: "taken" },
    spec: { hostnames: ["theirs.example.com"] },
  });
  const app = await sb.app({ namespace, name: "taken", wait: false });
  expect(await reported(app, "NameTaken")).toMatch(/HTTPRoute taken .*rename/);
  expect(await child(app)).toMatchObject({
    spec: theirs.spec,
    metadata: { resourceVersion: theirs.metadata.resourceVersion },
  });

  await sb.kube.delete(HTTP_ROUTES, theirs);
  await app.ready();
});

test("1,000 changes of one object, worked by two replicas, end in the last state", async () => {
  const app = await sb.app({ namespace });
  // Each is an event for the key. Few change the route, for which Traefik would rebuild all of its own.
  const change = (i: number) =>
    app.patch(
      i % 100 === 0
        ? { spec: { pathPrefixes: [`/v${i}`] } }
        : { metadata: { labels: { "shardgate.dev/change": String(i) } } },
    );
  for (let i = 0; i < 1000; i += 4) await Promise.all([i, i + 1, i + 2, i + 3].map(change));
  await change(1000);
  await app.ready();
  expect((await child(app)).spec.rules[0].matches[0].path.value).toBe("/v1000");
});

test.each([
  ["InvalidSpec", { hosts: ["https://shop.example.com/"] }, /spec\.hosts\[0\].*without scheme/],
  ["InvalidSpec", { replicas: { min: 3, max: 2 } }, /spec\.replicas\.min.*lower min/],
  ["PortNotFound", { scaleTargetRef: { port: 81 } }, /no TCP port 81.*8080 \(http\)/],
  ["WorkloadNotFound", { scaleTargetRef: { name: "nothing" } }, /no Deployment nothing.*create it/],
])("bad input gives %s with a remedy: %j", async (reason, spec, message) => {
  const app = await sb.app({ namespace, spec, wait: false });
  expect(await reported(app, reason)).toMatch(message);
  expect(await app.condition()).toMatchObject({ status: "False" });
  await app.delete();
});

test("an object without its Service is claimed and routed, and recovers unaided", async () => {
  const app = await sb.app({ namespace, spec: { scaleTargetRef: { service: "late" } }, wait: false });
  expect(await reported(app, "ServiceNotFound")).toMatch(/no Service late.*create it/);
  expect([await app.owner(), (await app.httpRoutes()).length]).toEqual(["general", 1]);
  await sb.kube.create<any>(SERVICES, {
    metadata: { namespace, name: "late" },
    spec: { ports: [{ port: 8080 }] },
  });
  await app.ready();
});

test("a faulty edit leaves the app on the air", async () => {
  const app = await sb.app({ namespace, replicas: 1 });
  await app.patch({ spec: { hosts: ["not a host"] } });
  await reported(app, "InvalidSpec");
  expect((await app.request()).json.app).toBe(app.name);
});
