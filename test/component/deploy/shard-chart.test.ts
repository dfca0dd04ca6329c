import { describe, expect, test } from "@jest/globals";
import { parseConfig } from "../../../shared/config/load.ts";
import { toPeer } from "../../../shared/model/peer.ts";
import { grantsOf, render, template } from "../../support/chart.ts";
import { FRONT_PORTS } from "../../../shared/api/names.ts";

const listed = { selector: { namespaces: ["a", "b"] } };
const everything = {
  selector: { namespaceSelector: "tenancy=shared" },
  gateway: { parentRefs: [{ name: "shared" }] },
  scaling: { mode: "keda" },
  serviceMonitor: { enabled: true },
  interceptor: { autoscaling: { enabled: true }, tls: { enabled: true, secrets: ["one", "two"] } },
  redis: { existingSecret: "redis-login" },
};

const find = (objects: any[], kind: string, suffix = "") =>
  objects.find((object) => object.kind === kind && object.metadata.name.endsWith(suffix));
const podOf = (objects: any[], component: string) => find(objects, "Deployment", component).spec.template;
const configOf = (objects: any[]) => parseConfig(find(objects, "ConfigMap", "-config").data["config.yaml"]);

describe("bad values stop the install and name the key", () => {
  test.each([
    ["", /selector: is empty; set namespaces/],
    ["selector:", /selector: is empty; set namespaces/],
    ["selector: {all: false}", /selector: is empty; set namespaces/],
    ['selector: {all: "false"}', /selector\/all.*want boolean/],
    ["selectors: {namespaces: [a]}", /'selectors' not allowed/],
    ["selector: {namespace: [a], labels: a=b}", /selector'.*'namespace' not allowed/],
    ["selector: {namespaces: , labels: a=b}", /selector\/namespaces.*want array/],
    ["selector: {namespaces: [], labels: a=b}", /selector\/namespaces.*minItems/],
    ['selector: {namespaces: [""]}', /selector\/namespaces\/0/],
    ["selector: {namespaces: [a], labels: }", /selector\/labels/],
    ['selector: {namespaces: [a], labels: " "}', /selector\/labels/],
    ["selector: {namespaceSelector: {}}", /selector\/namespaceSelector/],
    ["selector: {labels: {matchLabel: {a: b}}}", /'matchLabel' not allowed/],
    ["selector: {labels: {matchLabels: {a: b, c: }}}", /selector\/labels\/matchLabels\/c/],
    ["selector: {annotations: {matchExpressions: []}}", /selector.annotations: is empty.*fill it in/],
    [
      "{selector: {all: true}, handover: {drainPeriod: 30}}",
      /handover.drainPeriod: 30 has no unit; write a duration such as 30s/,
    ],
    [
      '{selector: {all: true}, interceptor: {timeouts: {connect: " 0.5"}}}',
      /timeouts.connect: 0.5 has no unit/,
    ],
    ["{selector: {all: true}, scaling: {mode: fast}}", /scaling\/mode.*'native', 'keda'/],
    [
      "{selector: {all: true}, scaling: {extraWorkloads: [{apiGroup: '*', resource: '*'}]}}",
      /extraWorkloads\/0/,
    ],
    [
      "{selector: {all: true}, interceptor: {autoscaling: {enabled: true, minReplicas: 11}}}",
      /interceptor.autoscaling.minReplicas: 11 is above maxReplicas/,
    ],
  ])("%j", async (values, message) => {
    await expect(template(values)).rejects.toThrow(message);
  });

  test("a release name that cannot name a shard", async () => {
    await expect(template(listed, { release: "a.b" })).rejects.toThrow(
      /shard.name: "a.b" cannot name a shard; set/,
    );
  });
});

test("ordinary spellings render the same as the plain one", async () => {
  const plain = await render({
    ...listed,
    scaling: { mode: "keda" },
    controller: { replicas: 3 },
    image: { pullPolicy: "Always" },
  });
  const spelled = await render(
    '\uFEFFselector:\r\n  namespaces: [a, b]\r\nscaling: {mode: " KEDA"}\r\ngateway:\r\ninterceptor:\r\n  tls:\r\n' +
      'controller: {replicas: "3"}\r\nimage: {pullPolicy: always}\r\n',
  );
  expect(spelled).toEqual(plain);
});

test("the services read from the ConfigMap what they would read from the values", async () => {
  const values = {
    ...listed,
    allowedHosts: ["*.{namespace}.example.com"],
    interceptor: { holding: { maxBodyBytes: 2_000_000_000 } },
  };
  expect(configOf(await render(values))).toEqual(parseConfig(JSON.stringify(values), "blue"));
});

test("a variable in extraEnv replaces the chart's own, since the API server refuses two of one name", async () => {
  const extraEnv = [{ name: "NODE_OPTIONS", value: "--trace-warnings" }];
  const [{ env }] = podOf(await render({ ...listed, interceptor: { extraEnv } }), "interceptor").spec
    .containers;
  expect(env.filter(({ name }: any) => name === "NODE_OPTIONS")).toEqual(extraEnv);
});

test("rendering is deterministic", async () => {
  expect(await template(everything)).toBe(await template(everything));
});

test("a changed setting replaces the pods, and a changed replica count does not", async () => {
  const before = podOf(await render(listed), "interceptor");
  expect(podOf(await render({ ...listed, log: { level: "debug" } }), "interceptor")).not.toEqual(before);
  expect(podOf(await render({ ...listed, interceptor: { replicas: 5 } }), "interceptor")).toEqual(before);
});

test("no name collides between two releases of one name, or two in one namespace", async () => {
  const releases = await Promise.all([
    render({ ...everything, shard: { name: "one" } }, { namespace: "first" }),
    render({ ...everything, shard: { name: "one-controller" } }, { namespace: "second" }),
    render(everything, { release: "two", namespace: "first" }),
    render(
      { selector: { namespaces: ["shardgate-system"] } },
      { release: "three", namespace: "shardgate-system" },
    ),
  ]);
  const keys = releases.flat().map(({ kind, metadata }) => `${kind}/${metadata.namespace}/${metadata.name}`);
  expect(keys.filter((key, index) => keys.indexOf(key) !== index)).toEqual([]);
});

test("an autoscaled interceptor has no replicas of its own", async () => {
  const objects = await render(everything);
  expect(find(objects, "Deployment", "interceptor").spec).not.toHaveProperty("replicas");
  expect(find(objects, "HorizontalPodAutoscaler").spec.scaleTargetRef.name).toBe(
    "shardgate-blue-interceptor",
  );
});

test("each Secret is mounted only in the service that reads it", async () => {
  const objects = await render(everything);
  const secrets = (component: string) => {
    const { containers, volumes } = podOf(objects, component).spec;
    return containers[0].volumeMounts.flatMap(({ name, mountPath }: any) => {
      const secret = volumes.find((volume: any) => volume.name === name).secret;
      return secret ? [[secret.secretName, mountPath]] : [];
    });
  };
  expect(secrets("interceptor")).toEqual([
    ["one", "/etc/shardgate/tls/one"],
    ["two", "/etc/shardgate/tls/two"],
  ]);
  expect(secrets("controller")).toEqual([["redis-login", "/etc/shardgate/redis"]]);
  expect(secrets("scaler")).toEqual([]);
});

test.each([false, true])(
  "with service.h2c %s, the Shard names a port of its proxy Service that is h2c",
  async (h2c) => {
    const objects = await render({ ...listed, interceptor: { service: { h2c } } });
    const { ports } = find(objects, "Service", "-proxy").spec;
    const { h2cPort } = toPeer(find(objects, "Shard"), true);
    const overH2c = ports.filter(({ appProtocol }: any) => appProtocol === "kubernetes.io/h2c");
    expect(overH2c).toMatchObject(
      (h2c ? [8080, h2cPort] : [h2cPort]).map((port) => ({ port, targetPort: "http" })),
    );
  },
);

test("every pod of both charts takes labels and annotations, which cannot replace the chart's own", async () => {
  const pod = {
    podLabels: { "sidecar.istio.io/inject": "false", "app.kubernetes.io/name": "other" },
    podAnnotations: { "linkerd.io/inject": "disabled" },
  };
  const objects = [
    ...(await render({ ...listed, controller: pod, interceptor: pod, scaler: pod, hooks: pod })),
    ...(await render({ redis: { enabled: true, ...pod } }, { chart: "platform" })),
  ];
  const pods = objects.flatMap((object) => (object.kind === "Pod" ? object : (object.spec?.template ?? [])));
  const metadata = {
    labels: { ...pod.podLabels, "app.kubernetes.io/name": expect.stringMatching(/^shardgate/) },
    annotations: pod.podAnnotations,
  };
  expect(pods).toMatchObject(Array(8).fill({ metadata }));
  expect(find(objects, "Pod").metadata.annotations["helm.sh/hook"]).toBe("test");
});

test("a shard can take the add-on's Service names", async () => {
  const [proxy, scaler] = ["keda-add-ons-http-interceptor-proxy", "keda-add-ons-http-external-scaler"];
  const objects = await render({
    ...listed,
    interceptor: { service: { name: proxy } },
    scaler: { service: { name: scaler } },
  });
  expect(find(objects, "Service", proxy).spec.ports[0].port).toBe(8080);
  expect(find(objects, "Service", scaler).spec.ports[0].port).toBe(9090);
  expect(find(objects, "Shard").spec.proxy).toEqual({ namespace: "home", service: proxy });
  expect(configOf(objects).scaler.service.name).toBe(scaler);
});

test.each([
  ["10s", 115],
  ["40s", 135],
])("an interceptor may outlast its own shutdown, with a delay of %s", async (delay, seconds) => {
  const objects = await render({ ...listed, interceptor: { shutdown: { delay, drainTimeout: "1.5m" } } });
  expect(podOf(objects, "interceptor").spec.terminationGracePeriodSeconds).toBe(seconds);
});

describe("roles", () => {
  test("a shard with a namespace list has nothing cluster-scoped, and nor has its installer", async () => {
    const objects = await render({ ...everything, ...listed, installer: { serviceAccount: "ci/deployer" } });
    expect(new Set(objects.map(({ metadata }) => metadata.namespace))).toEqual(
      new Set(["a", "b", "home", "shardgate-system"]),
    );
  });

  test("none has a wildcard, and no service may touch Pods, Ingresses, Secrets or whole workloads", async () => {
    const grants = grantsOf(await render({ ...everything, installer: { serviceAccount: "ci/deployer" } }));
    expect(
      grants.filter(({ group, resource, verb }) =>
        /\*|escalate|^bind|impersonate/.test(verb + group + resource),
      ),
    ).toEqual([]);
    const offLimits = /^(pods.*|ingresses|secrets|deployments|statefulsets)$/;
    expect(
      grants.filter(({ component, resource }) => component !== "installer" && offLimits.test(resource)),
    ).toEqual([]);
  });

  test("features that are off grant nothing", async () => {
    const grants = grantsOf(await render({ ...listed, hooks: { enabled: false } }));
    expect(
      // The scaler reads routes in any case, since it must know of those that pass the shard by.
      grants.filter(
        ({ group, component }) =>
          (group === "gateway.networking.k8s.io" && component !== "scaler") || component === "hook",
      ),
    ).toEqual([]);
    expect(grants.filter(({ group, verb }) => group === "keda.sh" && verb === "create")).toEqual([]);
  });

  test("an extra kind of workload adds its scale subresource and nothing else", async () => {
    const extraWorkloads = [{ apiGroup: "argoproj.io", resource: "rollouts" }];
    const added = grantsOf(await render({ ...listed, scaling: { extraWorkloads } })).filter(
      ({ group }) => group === "argoproj.io",
    );
    expect(new Set(added.map(({ component, verb, resource }) => `${component} ${verb} ${resource}`))).toEqual(
      new Set(["controller get rollouts/scale", "scaler get rollouts/scale", "scaler patch rollouts/scale"]),
    );
  });
});

test("each hook Job has its own account, values and role, and those of an uninstall list no other phase", async () => {
  const phasesOf = ({ metadata }: any): string[] => metadata.annotations?.["helm.sh/hook"]?.split(",") ?? [];
  const objects = await render(listed);
  for (const [job, phase] of [
    ["-pre-upgrade", "pre-upgrade"],
    ["-pre-upgrade", "pre-rollback"],
    ["-pre-delete", "pre-delete"],
  ]) {
    const hooks = objects.filter((object) => phasesOf(object).includes(phase!));
    const { serviceAccountName, volumes } = find(hooks, "Job", job).spec.template.spec;
    expect(hooks.map(({ kind }): string => kind).sort()).toEqual([
      "ConfigMap",
      "Job",
      "Role",
      "RoleBinding",
      "ServiceAccount",
    ]);
    expect([
      find(hooks, "ServiceAccount").metadata.name,
      find(hooks, "RoleBinding").subjects[0].name,
    ]).toEqual([serviceAccountName, serviceAccountName]);
    expect(find(hooks, "ConfigMap").metadata.name).toBe(volumes[0].configMap.name);
  }
  expect(
    new Set(
      objects
        .map(phasesOf)
        .filter((phases) => phases.includes("pre-delete"))
        .flat(),
    ),
  ).toEqual(new Set(["pre-delete"]));
});

test("the front ports are open only with front Services, and then to networkPolicy.frontFrom", async () => {
  const frontFrom = [{ namespaceSelector: { matchLabels: { role: "caller" } } }];
  const rulesWith = async (enabled: boolean) =>
    (await render({ selector: { all: true }, frontServices: { enabled }, networkPolicy: { frontFrom } }))
      .filter(({ kind }: any) => kind === "NetworkPolicy")
      .flatMap(({ spec }: any) => spec.ingress.filter(({ ports }: any) => ports?.[0].endPort));
  expect(await rulesWith(false)).toEqual([]);
  expect(await rulesWith(true)).toEqual([
    { ports: [{ port: FRONT_PORTS.first, endPort: FRONT_PORTS.last, protocol: "TCP" }], from: frontFrom },
  ]);
});

test("the scaler's reports are open only to networkPolicy.reportsFrom", async () => {
  const rulesWith = async (reportsFrom: object[]) =>
    (await render({ selector: { all: true }, networkPolicy: { reportsFrom } }))
      .filter(({ kind }: any) => kind === "NetworkPolicy")
      .flatMap(({ spec }: any) => spec.ingress.filter(({ ports }: any) => ports?.[0].port === 9091));
  const from = [{ ipBlock: { cidr: "192.0.2.0/28" } }];
  expect(await rulesWith([])).toEqual([]);
  expect(await rulesWith(from)).toEqual([{ ports: [{ port: 9091, protocol: "TCP" }], from }]);
});

describe("the compact profile", () => {
  const compact = { ...everything, profile: " Compact" };

  test("has one Deployment and one account, which is bound to the roles of all three components", async () => {
    const [objects, separate] = [await render(compact), await render(everything)];
    const lasting = objects.filter(({ metadata }) => !metadata.annotations?.["helm.sh/hook"]);
    const named = (kind: string) => lasting.filter((object) => object.kind === kind);
    for (const kind of ["Deployment", "ServiceAccount", "PodDisruptionBudget", "NetworkPolicy"])
      expect(named(kind).map(({ metadata }) => metadata.name)).toEqual(["shardgate-blue-interceptor"]);
    const bindings = [...named("RoleBinding"), ...named("ClusterRoleBinding")];
    expect(new Set(bindings.map(({ subjects }) => subjects[0].name))).toEqual(
      new Set(["shardgate-blue-interceptor"]),
    );
    expect(grantsOf(objects)).toEqual(grantsOf(separate));
    expect(named("Deployment")[0].spec.selector).toEqual(
      find(separate, "Deployment", "interceptor").spec.selector,
    );
  });

  test("is scraped once, and each Service leads to a port of its pods", async () => {
    const objects = await render(compact);
    const { metadata, spec } = podOf(objects, "interceptor");
    const services = objects.filter(({ kind }) => kind === "Service");
    const ports = services.flatMap((service) => service.spec.ports);
    expect(ports.filter(({ name }) => name === "metrics")).toHaveLength(1);
    for (const service of services) expect(metadata.labels).toMatchObject(service.spec.selector);
    expect(spec.containers[0].ports.map(({ name }: any) => name)).toEqual(
      expect.arrayContaining(ports.map(({ targetPort }) => targetPort)),
    );
  });

  test("keeps what each component adds to its pods", async () => {
    const mount = (name: string) => ({
      extraEnv: [
        { name: name.toUpperCase(), value: "1" },
        { name: "SHARED", value: name },
      ],
      extraVolumes: [
        { name, emptyDir: {} },
        { name: "ca", emptyDir: {} },
      ],
      extraVolumeMounts: [
        { name, mountPath: `/${name}` },
        { name: "ca", mountPath: "/ca" },
      ],
      podLabels: { [name]: "yes" },
    });
    const { metadata, spec } = podOf(
      await render({
        ...listed,
        profile: "compact",
        redis: { existingSecret: "login" },
        compact: { resources: { requests: { cpu: "7m" } } },
        controller: mount("first"),
        scaler: mount("second"),
        interceptor: { ...mount("proxy"), nodeSelector: { pool: "edge" } },
      }),
      "interceptor",
    );
    const [{ env, volumeMounts, resources, args }] = spec.containers;
    expect([args[0], resources.requests.cpu, spec.nodeSelector]).toEqual(["compact", "7m", { pool: "edge" }]);
    expect(metadata.labels).toMatchObject({ first: "yes", second: "yes", proxy: "yes" });
    expect(env.filter(({ name }: any) => /^(FIRST|SECOND|SHARED)$/.test(name))).toEqual([
      { name: "SHARED", value: "proxy" },
      { name: "FIRST", value: "1" },
      { name: "SECOND", value: "1" },
    ]);
    expect(volumeMounts.map(({ mountPath }: any) => mountPath).sort()).toEqual([
      "/ca",
      "/etc/shardgate/config",
      "/etc/shardgate/redis",
      "/first",
      "/proxy",
      "/second",
    ]);
    expect(spec.volumes.map(({ name }: any) => name).sort()).toEqual(
      volumeMounts.map(({ name }: any) => name).sort(),
    );
  });
});

test.each([
  [{}, [2223, 8080, 8443, 9090]],
  [{ profile: "compact" }, [2223, 8080, 8443, 9092]],
  [{ gateway: { mirror: "gateway" } }, [2223, 8080, 8081, 8443, 9090]],
])("with %j, only the ports for gateways, KEDA and Prometheus are open to everyone", async (values, open) => {
  const objects = await render({ ...listed, ...values });
  const { annotations } = objects.find(({ kind }) => kind === "Shard").metadata;
  expect("shardgate.dev/mirror-port-closed" in annotations).toBe(!open.includes(8081));
  const rules = objects.filter(({ kind }) => kind === "NetworkPolicy").flatMap(({ spec }) => spec.ingress);
  const ports = rules.flatMap(({ from, ports: admitted }) =>
    from ? [] : admitted.map(({ port }: any) => port),
  );
  expect(new Set(ports)).toEqual(new Set(open));
});
