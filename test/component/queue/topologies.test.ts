import { describe, expect, test } from "@jest/globals";
import { epochKey } from "../../../services/controller/queue/keys.ts";
import { sentinelAcl } from "../../support/redis-acl.ts";
import { freePort } from "../../support/ports.ts";
import { waitFor } from "../../support/wait.ts";
import { ADMIN_PASSWORD, PASSWORD, SERVER_NAME, withRig, type Rig } from "./redis-rig.ts";

type Server = Awaited<ReturnType<Rig["server"]>>;

const QUICK_SYNC = ["--repl-diskless-sync-delay", "0"];
const SENTINEL_PASSWORD = "s3cret-of-sentinel";

const follows = (replica: Server, master: Server) =>
  waitFor(async () =>
    expect(await replica.admin.info("replication")).toMatch(
      new RegExp(`master_port:${master.port}\\s+master_link_status:up`),
    ),
  );

describe.each([
  ["in plain text", false],
  ["over TLS", true],
])("%s", (_name, tls) => {
  const values = tls ? { tls, tlsServerName: SERVER_NAME } : {};
  const secretOf = (rig: Rig) => ({ username: "a", password: PASSWORD, ...(tls ? rig.tlsKeys : {}) });

  /** A master with a replica, and a Sentinel that has an ACL of its own. */
  async function watched(rig: Rig) {
    const master = await rig.server({ tls, args: QUICK_SYNC });
    const replica = await rig.server({ tls, args: ["--replicaof", "127.0.0.1", String(master.port)] });
    await follows(replica, master);
    const config = [
      `sentinel monitor main 127.0.0.1 ${master.port} 1`,
      `sentinel auth-pass main ${ADMIN_PASSWORD}`,
      "sentinel failover-timeout main 3000",
      `user ${sentinelAcl(SENTINEL_PASSWORD).join(" ")}`,
    ];
    const sentinel = await rig.server({ tls, sentinel: config.join("\n") });
    await waitFor(async () =>
      expect(String(await sentinel.admin.call("SENTINEL", "REPLICAS", "main"))).toContain(
        "master-link-status,ok",
      ),
    );
    const connect = ({ name = "main", password = SENTINEL_PASSWORD, nodes = [sentinel.address] } = {}) =>
      rig.controller(
        { ...values, sentinel: { master: name, nodes } },
        { ...secretOf(rig), "sentinel-username": "shardgate", "sentinel-password": password },
      );
    return { master, replica, sentinel, connect };
  }

  test.concurrent(
    "when the master dies, the queue is rebuilt on the one that Sentinel promotes",
    withRig(async (rig) => {
      const { master, replica, sentinel, connect } = await watched(rig);
      const gone = await rig.server();
      await gone.stop();
      const { seen, expectAllRun } = connect({ nodes: [gone.address, sentinel.address] });
      await expectAllRun();

      await master.stop();
      seen.ran.clear();
      await sentinel.admin.call("SENTINEL", "SET", "main", "down-after-milliseconds", "1200");
      await expectAllRun();
      expect(await replica.admin.info("replication")).toContain("role:master");
      expect(await sentinel.admin.acl("LOG")).toEqual([]);
    }),
  );

  test.concurrent(
    "in a planned failover, the queue leaves the old master although that still answers",
    withRig(async (rig) => {
      const { master, replica, sentinel, connect } = await watched(rig);
      const { seen, expectAllRun } = connect();
      await expectAllRun();

      // Without these commands, Sentinel can neither close our connections to the old master nor make it a replica.
      await master.admin.acl("SETUSER", "default", "-replicaof", "-slaveof", "-client|kill");
      seen.ran.clear();
      await sentinel.admin.call("SENTINEL", "FAILOVER", "main");
      await expectAllRun();
      expect(await replica.admin.client("LIST")).toContain("user=a ");
      await waitFor(async () => expect(await master.admin.client("LIST")).not.toContain("user=a "));
    }),
  );

  test.concurrent(
    "a wrong name or password for Sentinel is reported",
    withRig(async (rig) => {
      const { connect } = await watched(rig);
      const [misnamed, refused] = [connect({ name: "mian" }), connect({ password: "s3cret-but-wrong" })];
      await waitFor(() => expect(misnamed.queue.problem?.message).toContain("redis.sentinel.master"));
      await waitFor(() => expect(refused.queue.problem?.message).toMatch(/WRONGPASS.*sentinel-password/));
      expect(refused.seen.log).not.toContain("s3cret");
    }),
  );

  test.concurrent(
    "a Cluster of three masters holds the queue and the locks, and a replica takes over",
    withRig(async (rig) => {
      const nodes: Server[] = [];
      for (let i = 0; i < 4; i++) {
        const bus = String(await freePort());
        const node = await rig.server({
          tls,
          args: ["--cluster-enabled", "yes", "--cluster-port", bus, ...QUICK_SYNC],
        });
        if (i < 3)
          await node.admin.call("CLUSTER", "ADDSLOTSRANGE", i * 5462, Math.min(16_383, i * 5462 + 5461));
        await node.admin.call("CLUSTER", "SET-CONFIG-EPOCH", i + 1);
        for (const other of nodes) await other.admin.call("CLUSTER", "MEET", "127.0.0.1", node.port, bus);
        nodes.push(node);
      }
      const [masters, spare] = [nodes.slice(0, 3), nodes[3]!];
      const home = masters[Math.floor(Number(await spare.admin.cluster("KEYSLOT", epochKey("a"))) / 5462)]!;
      await waitFor(async () => spare.admin.cluster("REPLICATE", await home.admin.cluster("MYID")));
      for (const { admin } of nodes)
        await waitFor(async () => expect(await admin.cluster("INFO")).toContain("cluster_state:ok"));
      await follows(spare, home);

      const cluster = { nodes: [home.address, spare.address] };
      const { queue, seen, expectAllRun } = rig.controller({ ...values, cluster }, secretOf(rig));
      await expectAllRun();
      for (const { admin } of masters) {
        expect(await admin.info("commandstats")).toContain("cmdstat_set:");
        expect(await admin.acl("LOG")).toEqual([]);
      }
      const other = masters.find((master) => master !== home)!;
      await other.admin.config("SET", "maxmemory-policy", "volatile-lru");
      expect(await queue.evictionPolicy()).toBe("volatile-lru");

      const refused = rig.controller(
        { ...values, cluster },
        { ...secretOf(rig), password: "s3cret-but-wrong" },
      );
      const unaware = rig.controller({ ...values, url: other.url }, secretOf(rig));
      await waitFor(() => expect(refused.queue.problem?.message).toContain("WRONGPASS"));
      await waitFor(() => expect(unaware.queue.problem?.message).toMatch(/MOVED.*redis.cluster.nodes/));
      expect(refused.seen.log).not.toContain("s3cret");

      await home.stop();
      seen.ran.clear();
      await spare.admin.cluster("FAILOVER", "TAKEOVER");
      await expectAllRun();
    }),
  );
});
