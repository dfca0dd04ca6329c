import { writeFileSync } from "node:fs";
import { expect } from "@jest/globals";
import { NODE_IP } from "../../../../tools/sandbox/layout.ts";
import { waitFor } from "../../../support/index.ts";
import { PATIENT, type Scenario, type Stage } from "../support/stage.ts";

const HOLDS = "no request fails, apps still wake, and reconciles resume unaided";
const [MASTER, REPLICA, SENTINEL] = ["7001", "7002", "7003"];

/** `begin` gives the function that ends the outage. */
function outage(what: string, begin: (stage: Stage) => Promise<() => Promise<unknown>>): Scenario {
  return {
    name: `Redis ${what}: ${HOLDS}`,
    async run(stage) {
      await stage.asleep();
      await stage.degraded(stage.alpha);
      const end = await begin(stage);
      try {
        expect(await stage.degraded(stage.alpha, "RedisUnavailable")).toContain("cannot use Redis");
        await stage.wakes();
        await stage.moreChanges(6);
        // The changes stop here, because a later change would hide that an earlier one was lost.
        await stage.churn.stop();
      } finally {
        await end();
      }
      await stage.catchesUp();
      await stage.degraded(stage.alpha);
    },
  };
}

const flushed: Scenario = {
  name: `Redis is flushed again and again: ${HOLDS}`,
  short: true,
  async run(stage) {
    await stage.asleep();
    const flushing = async (): Promise<void> => {
      for (const target = stage.churn.changes + 6; stage.churn.changes < target;)
        await stage.sandbox.redisCli("flushall");
    };
    await Promise.all([stage.wakes(), flushing()]);
    await stage.catchesUp();
  },
};

const failedOver: Scenario = {
  name: `Redis is failed over by Sentinel: ${HOLDS}`,
  kills: true,
  async run(stage) {
    const { sandbox, alpha } = stage;
    const start = (port: string, ...more: string[]) =>
      sandbox.spawn("redis-server", [
        "--bind",
        NODE_IP,
        "--port",
        port,
        "--protected-mode",
        "no",
        "--save",
        "",
        "--dir",
        sandbox.layout.state(),
        ...more,
      ]);
    const ask = (port: string, ...command: string[]) =>
      sandbox.exec("redis-cli", ["-h", NODE_IP, "-p", port, ...command]);
    const master = start(MASTER, "--repl-diskless-sync-delay", "0");
    start(REPLICA, "--replicaof", NODE_IP, MASTER);
    await waitFor(async () =>
      expect(await ask(REPLICA, "info", "replication")).toContain("master_link_status:up"),
    );
    const file = sandbox.layout.state("sentinel.conf");
    const settings = [
      `bind ${NODE_IP}`,
      `port ${SENTINEL}`,
      `sentinel monitor main ${NODE_IP} ${MASTER} 1`,
      "sentinel down-after-milliseconds main 3000",
    ];
    writeFileSync(file, settings.join("\n"));
    sandbox.spawn("redis-server", [file, "--sentinel", "--protected-mode", "no"]);
    await waitFor(async () => expect(await ask(SENTINEL, "sentinel", "replicas", "main")).toContain(REPLICA));

    await alpha.upgrade({
      redis: { url: "", sentinel: { master: "main", nodes: [`${NODE_IP}:${SENTINEL}`] } },
    });
    await stage.catchesUp();
    await stage.asleep();
    await master.stop();
    await stage.wakes();
    await waitFor(async () => expect(await ask(REPLICA, "role")).toMatch(/^master/), PATIENT);
    await stage.catchesUp();
    await stage.degraded(alpha);
    await alpha.upgrade({ redis: null });
  },
};

export const REDIS_FAULTS: Scenario[] = [
  flushed,
  outage("is killed, and restarts empty", async ({ sandbox }) => {
    const redis = await sandbox.redis();
    await redis.stop("SIGKILL");
    return () => redis.start();
  }),
  outage("is cut off", async ({ sandbox }) => {
    const redis = await sandbox.redis();
    await redis.signal("SIGSTOP");
    return () => redis.signal("SIGCONT");
  }),
  outage("is full", async ({ sandbox }) => {
    const limit = (bytes: string) => sandbox.redisCli("config", "set", "maxmemory", bytes);
    expect(await limit("1")).toContain("OK");
    return () => limit("0");
  }),
  failedOver,
];
