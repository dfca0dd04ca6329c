import { writeFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { parse } from "yaml";
import { quote, run } from "../../../tools/sandbox/shell.ts";
import { DRAIN_ANNOTATION, SYSTEM_NAMESPACE } from "../../../shared/api/names.ts";
import { CONFIG_MAPS, GATEWAYS, SHARDS } from "../../../shared/api/resources.ts";
import { CLI, runCli, startCli } from "../../support/cli.ts";
import { binding, createCliUsers } from "../../support/cli-users.ts";
import { unique, useSandbox, waitFor, type App, type ShardRelease } from "../../support/index.ts";

const sb = useSandbox();
const name = unique("cli");
const ghost = unique("ghost");
const cli = (...args: string[]) => runCli(kubeconfig, args);
const json = async (...args: string[]) => JSON.parse((await cli(...args, "-o", "json")).stdout);
const asleep = { workload: false, wait: false };

let shard: ShardRelease;
let namespace: string;
/** This file's shard selects this app, and so does `general` at a lower priority. */
let shop: App;
/** Selected by `general` alone. */
let blog: App;
/** Selected by nobody. */
let lost: App;
/** Its current context has the documented operator's role, and the context `tenant` the view role in one namespace. */
let kubeconfig: string;

function file(base: string, text: string) {
  writeFileSync(sb.layout.state(base), text);
  return sb.layout.state(base);
}

beforeAll(async () => {
  namespace = await sb.namespace("cli");
  shard = await sb.installShard(name, {
    shard: { priority: 5 },
    selector: { namespaces: [namespace], labels: "team=shop" },
    handover: { drainPeriod: "1s" },
  });
  [shop, blog, lost] = await Promise.all([
    sb.app({ namespace, name: "shop", labels: { team: "shop" }, spec: { replicas: { max: 7 } } }),
    sb.app({
      namespace,
      name: "blog",
      kind: "InterceptorRoute",
      annotations: { "shardgate.dev/scale-target": "blog" },
    }),
    sb.app({ namespace, name: "lost", labels: { tier: "isolated" }, ...asleep }),
  ]);
  kubeconfig = await createCliUsers(sb, { name, namespace, tenantRole: "view", moreShards: [ghost] });
});

const asTenant = (...args: string[]) => cli(...args, "--context=tenant");

describe("status", () => {
  test("gives each shard's leaders, objects and queue, and each object's state", async () => {
    await waitFor(async () => (await shard.object()).status?.owned === 1);
    const [controller, scaler] = await Promise.all([shard.leader("controller"), shard.leader("scaler")]);
    const { shards, objects } = await json("status", "-n", namespace);
    expect(shards.map((one: any) => one.name)).toEqual(
      expect.arrayContaining(["canary", "general", "team-a"]),
    );
    expect(shards.find((one: any) => one.name === name)).toMatchObject({
      health: "Healthy",
      priority: 5,
      owned: 1,
      leaders: { controller: controller.name, scaler: scaler.name },
      queue: { redisUp: true, waiting: 0 },
    });
    expect(objects).toMatchObject([
      { name: "blog", state: "Served", owner: "general" },
      { name: "lost", state: "Unclaimed", owner: null, selectedBy: [] },
      { name: "shop", state: "Served", owner: name, selectedBy: [name, "general"] },
    ]);
  });

  test("lists only what needs attention, and uses colour only on a terminal", async () => {
    const { code, stdout, stderr } = await startCli(kubeconfig, [`-n=${namespace}`, "status"]).ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout).toMatch(/lost +HTTPScaledObject +<none> +<none> +Unclaimed +no shard selects it/);
    expect(stdout).not.toMatch(/blog.*Served/);
    expect(stdout).not.toContain("\u001B");

    const command = [process.execPath, CLI, "status", "--kubeconfig", kubeconfig].map(quote).join(" ");
    const onTerminal = await run("env", ["-i", "TERM=xterm", "script", "-qec", command, "/dev/null"]);
    expect(onTerminal).toContain("\u001B[32mHealthy");
  });

  test("--watch shows an overlap as it arises and as it ends", async () => {
    const watch = startCli(kubeconfig, ["status", "--watch", "-n", namespace, "-oyaml"]);
    const shopNow = () => parse(watch.output.stdout.split("---\n").at(-1)!).objects.at(-1);
    try {
      await waitFor(() => expect(shopNow().state).toBe("Served"));
      await sb.patch(SHARDS, SYSTEM_NAMESPACE, name, { spec: { priority: 0 } });
      await waitFor(() => expect(shopNow()).toMatchObject({ state: "Overlap", owner: name }));
      await sb.patch(SHARDS, SYSTEM_NAMESPACE, name, { spec: { priority: 5 } });
      await waitFor(() => expect(shopNow().state).toBe("Served"));
    } finally {
      await watch.interrupt();
    }
  });
});

describe("explain", () => {
  test("says who owns an object and why, which clause failed for the others, its route, and who scales it", async () => {
    const { code, stdout, stderr } = await cli("explain", `${namespace}/shop`);
    const text = stdout.replace(/ +/g, " ");
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    for (const line of [
      `Owner: ${name}`,
      `${name} wins matches namespaces: ${namespace}; labels: team=shop, and priority 5 of ${name} beats 0 of general`,
      "canary does not select annotations: example.com/track=canary (the object has no example.com/track)",
      `team-a does not select namespaces: not listed (the object is in ${namespace})`,
      `Matches: ${shop.host}/`,
      `to shard-${name}/shardgate-${name}-proxy; Gateway shardgate-system/shared: accepted`,
      `Scaled by: the scaler of shard ${name}`,
      "Workload: Deployment shop, replicas 0",
      "0 to 7 replicas",
    ])
      expect(text).toContain(line);
  });

  test("names the user's HPA when that scales the app", async () => {
    await sb.kubectl("autoscale", "deployment", "blog", "-n", namespace, "--max=3");
    const { objects } = await json("explain", "InterceptorRoute/blog", "-n", namespace);
    expect(objects).toMatchObject([{ scaling: { writer: "hpa", workload: "Deployment blog" } }]);
  });

  test("follows a URL to the object that really answers it", async () => {
    const spec = { pathPrefixes: ["/cart"], headers: [{ name: "X-Track", value: "new" }] };
    const cart = await sb.app({ namespace, name: "cart", host: shop.host, spec });
    for (const [headers, expected] of [
      [{}, "shop"],
      [{ "X-Track": "new" }, "cart"],
    ] as const) {
      const flags = Object.entries(headers).flatMap((header) => ["-H", header.join(": ")]);
      const { objects } = await json("explain", `https://${shop.host.toUpperCase()}:443/cart/1?x`, ...flags);
      expect(objects).toMatchObject([{ name: expected }]);
      expect((await shop.request({ path: "/cart/1?x", headers })).json.app).toBe(expected);
    }
    await cart.remove();
  });

  test("says why a URL is not served", async () => {
    const { stdout } = await cli("explain", lost.host);
    expect(stdout).toMatch(/not routed +HTTPScaledObject\/\S+\/lost/);
    expect(stdout).toContain("labels: tier!=isolated (the object has tier=isolated)");
  });

  test("fails for an object or a URL that is not there", async () => {
    const results = await Promise.all([
      cli("explain", `${namespace}/nope`),
      cli("explain", "http://nope.invalid/x"),
    ]);
    expect(results).toMatchObject([
      { code: 1, stdout: "", stderr: expect.stringContaining(`nope in namespace ${namespace}`) },
      { code: 1, stdout: "", stderr: expect.stringContaining("no route object matches nope.invalid/x") },
    ]);
  });
});

describe("plan", () => {
  const plan = async (values: object | string, ...args: string[]) => {
    const input = typeof values === "string" ? values : JSON.stringify(values);
    const { code, stdout } = await runCli(
      kubeconfig,
      ["plan", ...args, "-f", "-", "-n", namespace, "-o", "json"],
      input,
    );
    return [
      code,
      ...JSON.parse(stdout).changes.map((it: any) => `${it.effect} ${it.name} ${it.from} ${it.to}`),
    ];
  };

  test("foresees moves, orphans, overlaps and refused hosts, and changes nothing", async () => {
    const before = (await shard.object()).metadata.generation;
    expect(
      await Promise.all([
        plan("\uFEFFshard:\r\n  priority: 5\r\nselector:\r\n  labels: '!team'\r\n", name),
        plan({ selector: { labels: "tier=web" } }, "general", "--reuse-values"),
        plan({ shard: { name: "rival", priority: 5 }, selector: { labels: "team=shop" } }),
        plan({ allowedHosts: ["*.example.org"] }, name, "--reuse-values"),
      ]),
    ).toEqual([
      [0, "move blog general " + name, `move shop ${name} general`, `adopt lost null ${name}`],
      [2, "orphan blog general null"],
      [2, `overlap shop ${name} ${name}`],
      [2, `refuse shop ${name} ${name}`],
    ]);
    expect((await shard.object()).metadata.generation).toBe(before);
    expect([await shop.owner(), await blog.owner()]).toEqual([name, "general"]);
  });

  test("lays files over each other, and takes the shard from a file's name", async () => {
    const files = ["common", "general"].flatMap((base) => ["-f", `tools/sandbox/shards/${base}.yaml`]);
    const { code, stdout } = await cli("plan", ...files);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^Shard general\n[^]*None of \d+ route objects would change/);
  });

  test("refuses bad values with the file, the key and the remedy", async () => {
    const typo = file(`${name}-typo.yaml`, "selector: {lables: a=b}");
    const [bad, nameless] = await Promise.all([cli("plan", name, "-f", typo), cli("plan", "-f", typo)]);
    expect(bad).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(`${typo}: selector.lables:`),
    });
    expect(nameless).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("shardgate plan SHARD -f FILE"),
    });
  });
});

describe("drain", () => {
  const annotation = async () => (await shard.object()).metadata.annotations?.[DRAIN_ANNOTATION];

  test("refuses to orphan an object, and a dry run changes nothing", async () => {
    await lost.patch({ metadata: { labels: { team: "shop" } } });
    await waitFor(async () => (await lost.owner()) === name);
    const [refused, dry] = await Promise.all([
      startCli(kubeconfig, ["drain", name]).ended,
      cli("drain", name, "--force", "--dry-run"),
    ]);
    expect(refused).toMatchObject({
      code: 2,
      stdout: expect.stringMatching(/orphan +\S+ +lost/),
      stderr: expect.stringContaining("--force"),
    });
    expect(dry).toMatchObject({ code: 0, stdout: expect.stringContaining("(dry run)") });
    expect(await annotation()).toBeUndefined();
  });

  test("goes on after its wait has timed out", async () => {
    const { code, stderr } = await cli("drain", name, "--force", "--timeout=1ms");
    expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("The drain goes on") });
    expect(await annotation()).toBe("true");
    await lost.delete();
    await waitFor(async () => (await shop.owner()) === "general");
    expect(await json("undrain", name)).toMatchObject({
      result: "undrained",
      changes: [{ name: "shop", to: name }],
    });
    await waitFor(async () => (await shop.owner()) === name);
  });

  test("returns once the shard serves nothing, and no request fails", async () => {
    const load = shop.load();
    await load.more(5);
    const { code, stdout, stderr } = await cli("drain", name);
    expect(code).toBe(0);
    expect(stdout).toMatch(
      new RegExp(`move +${namespace} +shop +HTTPScaledObject +${name} +general[^]*shard/${name} drained`),
    );
    expect(stderr).toContain("waiting:");
    const labels = (await shop.object()).metadata.labels!;
    expect(labels["shardgate.dev/owner"]).toBe("general");
    expect(labels).not.toHaveProperty([`serves.shardgate.dev/${name}`]);

    await cli("undrain", name);
    await waitFor(async () => (await shop.owner()) === name);
    await load.more(20);
    expect((await load.stop()).failures).toEqual([]);
  });

  test("does not wait for a shard that the others have found dead", async () => {
    const spec = { selector: { namespaces: [ghost] }, proxy: { namespace, service: "gone" } };
    const metadata = { namespace: SYSTEM_NAMESPACE, name: ghost };
    await sb.kube.create(SHARDS, { metadata, spec });
    try {
      // A shard keeps a peer on this list until it renews its Lease, which spares waiting for failoverAfter.
      const witness = { metadata: { ...metadata, name } };
      await sb.kube.patch(SHARDS, witness, { status: { deadPeers: [ghost] } }, { subresource: "status" });
      const [status, drain] = await Promise.all([cli("status"), cli("drain", ghost, "--timeout=60s")]);
      expect(status.stdout).toMatch(new RegExp(`${ghost} +Dead`));
      expect(drain).toMatchObject({ code: 0, stdout: expect.stringContaining(`shard/${ghost} drained`) });
    } finally {
      await sb.kube.delete(SHARDS, { metadata });
    }
  });

  test("undrain does not claim to undo a drain that the values ask for", async () => {
    await sb.patch(SHARDS, SYSTEM_NAMESPACE, name, {
      spec: { drain: true, selector: { labels: "team=shop" } },
    });
    const result = await cli("undrain", name);
    await sb.patch(SHARDS, SYSTEM_NAMESPACE, name, { spec: { drain: null } });
    expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("set shard.drain to false") });
  });
});

describe("for a tenant with only the view role", () => {
  test("status and explain show what they can, and say what is missing", async () => {
    const [status, explain] = await Promise.all([
      asTenant("status", "-o", "wide"),
      asTenant("explain", "blog"),
    ]);
    expect(status).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/blog +InterceptorRoute +general +<unknown> +Served/),
    });
    expect(status.stderr).toContain(`only namespace ${namespace}`);
    expect(explain).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/Owner: +general/),
      stderr: expect.stringContaining("you may not list shards"),
    });
  });

  test("drain is refused, and doctor skips what it cannot see", async () => {
    const rules = [{ apiGroups: ["shardgate.dev"], resources: ["shards"], verbs: ["list"] }];
    await sb.apply(
      {
        apiVersion: "rbac.authorization.k8s.io/v1",
        kind: "ClusterRole",
        metadata: { name: `${name}-shards` },
        rules,
      },
      binding({ name, namespace }, "tenant", `${name}-shards`, SYSTEM_NAMESPACE),
    );
    const [drain, doctor] = await Promise.all([asTenant("drain", name), asTenant("doctor", name)]);
    expect(drain).toMatchObject({ code: 1, stderr: expect.stringContaining("forbidden") });
    expect(doctor.code).toBe(0);
    for (const check of ["Pods", "Leaders", "RBAC", "Redis", "Gateway"])
      expect(doctor.stdout).toMatch(new RegExp(`skipped +${check}`));
    expect(doctor.stderr).toContain("you may not get services/proxy");
  });
});

describe("doctor", () => {
  test("finds no fault in the sandbox's shards", async () => {
    const { code, stdout } = await cli("doctor", "-n", namespace, "-o", "json");
    const checks = JSON.parse(stdout).checks.filter(({ check }: any) => check !== "Objects");
    expect(checks.filter(({ result }: any) => result !== "ok")).toEqual([]);
    expect(checks.filter((check: any) => check.shard === "team-a").map(({ check }: any) => check)).toEqual(
      "Status Pods Leaders RBAC Redis Eviction Gateway".split(" "),
    );
    expect(code).toBe(0);
  });

  test("finds a deleted binding, and Gateways that are missing, idle or closed, each with a remedy", async () => {
    await waitFor(async () => (await shop.owner()) === name);
    await sb.kubectl("delete", "rolebinding", `shardgate-${name}-scaler`, "-n", namespace);
    const gateway = (gatewayName: string, gatewayClassName: string) =>
      sb.kube.create(GATEWAYS, {
        metadata: { namespace: shard.namespace, name: gatewayName },
        spec: { gatewayClassName, listeners: [{ name: "http", protocol: "HTTP", port: 80 }] },
      });
    await Promise.all([gateway("idle", "nobody"), gateway("closed", "traefik")]);
    const parentRefs = ["missing", "idle", "closed"].map((ref) => ({
      name: ref,
      namespace: shard.namespace,
    }));
    const map = await sb.kube.get<any>(CONFIG_MAPS, shard.namespace, `shardgate-${name}-config`);
    const values = { ...parse(map.data["config.yaml"]), gateway: { parentRefs } };
    await sb.kube.patch(CONFIG_MAPS, map, { data: { "config.yaml": JSON.stringify(values) } });

    await waitFor(async () => {
      const { code, stdout } = await cli("doctor", name);
      expect(stdout).toMatch(/failed +RBAC +the scaler may not list \w+ in cli-.*\n +remedy: .*helm upgrade/);
      expect(stdout).toMatch(/failed +Gateway +there is no Gateway \S+missing\n +remedy: /);
      expect(stdout).toMatch(/idle is not Accepted.*\n +remedy: check that GatewayClass nobody/);
      expect(stdout).toMatch(/closed admits no routes from cli-.*\n +remedy: .*allowedRoutes/);
      expect(code).toBe(2);
    });
  });

  test("finds a controller that is gone, as status does", async () => {
    await sb.kubectl(
      "scale",
      "deployment",
      `shardgate-${name}-controller`,
      "-n",
      shard.namespace,
      "--replicas=0",
    );
    await waitFor(async () => {
      const [doctor, status] = await Promise.all([cli("doctor", name), cli("status")]);
      expect(doctor.stdout).toMatch(
        /failed +Pods +ready: controller 0\/0[^]*failed +Leaders +no controller leads/,
      );
      expect(status.stdout).toMatch(new RegExp(`${name} +NoLeader +5 +.*<unknown> +<none>`));
    });
  });
});
