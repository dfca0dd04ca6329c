import { describe, expect, test } from "@jest/globals";
import { Redis } from "ioredis";
import { epochKey, lockKey, shardPrefix } from "../../../services/controller/queue/keys.ts";
import { shardAcl } from "../../support/redis-acl.ts";
import { waitFor } from "../../support/wait.ts";
import { ADMIN_PASSWORD, PASSWORD, SERVER_NAME, withRig, type Rig } from "./redis-rig.ts";

const USER = { username: "a", password: PASSWORD };

describe("a queue works", () => {
  test.concurrent(
    "with user, password and database in the URL",
    withRig(async (rig) => {
      const { admin, address } = await rig.server();
      await rig
        .controller({ url: ` redis://a:${encodeURIComponent(PASSWORD)}@${address}/3 ` }, {})
        .expectAllRun();
      expect(await admin.info("keyspace")).toMatch(/^# Keyspace\s+db3:\S+\s*$/);
    }),
  );

  test.concurrent(
    "with a Secret whose files end in line breaks, and a password alone",
    withRig(async (rig) => {
      const { admin, url } = await rig.server();
      await rig.controller({}, { url: `\uFEFF${url}\r\n`, password: `${ADMIN_PASSWORD}\n` }).expectAllRun();
      expect(await admin.exists(epochKey("a"))).toBe(1);
    }),
  );

  test.concurrent(
    "over TLS, with a client certificate and the documented ACL",
    withRig(async (rig) => {
      const { admin, port } = await rig.server({ tls: true });
      const controller = rig.controller(
        { url: `rediss://${SERVER_NAME}:${port}` },
        { ...USER, ...rig.tlsKeys },
      );
      await controller.expectAllRun();
      expect(await controller.queue.evictionPolicy()).toBe("noeviction");
      await admin.config("SET", "maxmemory-policy", "allkeys-lru");
      expect(await controller.queue.evictionPolicy()).toBe("allkeys-lru");
      expect(await admin.acl("LOG")).toEqual([]);
    }),
  );

  test.concurrent(
    "without the right to INFO",
    withRig(async (rig) => {
      const { admin, url } = await rig.server();
      await admin.acl("SETUSER", "a", "-info");
      const controller = rig.controller({ url }, USER);
      await controller.expectAllRun();
      expect(await controller.queue.evictionPolicy()).toBeUndefined();
    }),
  );

  test.concurrent(
    "after its password was rotated, without a restart",
    withRig(async (rig) => {
      const { admin, url } = await rig.server();
      const { queue, seen, mount, expectAllRun } = rig.controller({ url }, USER);
      await expectAllRun();
      await admin.acl("SETUSER", "a", "resetpass", ">rotated");
      await admin.client("KILL", "USER", "a");
      await waitFor(() => expect(queue.problem?.message).toContain("WRONGPASS"));
      seen.ran.clear();
      mount({ password: "rotated" });
      await expectAllRun();
    }),
  );
});

test.concurrent.each(["+info", "-info"])(
  "with %s, a worker waits for a retry's own delay, not for whole seconds",
  withRig(async (rig, right: string) => {
    const { admin, url } = await rig.server();
    await admin.acl("SETUSER", "a", right);
    const timeouts: number[] = [];
    const monitor = await admin.monitor();
    monitor.on("monitor", (_time, [command, _key, timeout]: string[]) => {
      if (command === "bzpopmin") timeouts.push(Number(timeout));
    });
    try {
      const { queue } = rig.controller({ url }, USER, { keys: [] });
      // Every other run fails. On a slow machine, a retry can be due before the worker has begun to wait for it.
      await waitFor(() => {
        queue.add("HTTPScaledObject/store/shop");
        expect(timeouts.filter((seconds) => seconds > 0 && seconds <= 0.2)).not.toEqual([]);
      });
    } finally {
      monitor.disconnect();
    }
  }),
);

test.concurrent(
  "the documented ACL confines a shard to its own queue and the locks",
  withRig(async (rig) => {
    const { admin, url } = await rig.server();
    await admin.call("ACL", "SETUSER", ...shardAcl("a-b", PASSWORD));
    await Promise.all([
      rig.controller({ url }, USER).expectAllRun(),
      rig.controller({ url, username: "a-b" }, { password: PASSWORD }, { shard: "a-b" }).expectAllRun(),
    ]);

    const client = new Redis(url, { ...USER, enableReadyCheck: false });
    const theirs = epochKey("a-b");
    const epoch = await admin.get(theirs);
    const answer = (command: string, ...args: string[]) =>
      client
        .call(command, ...args)
        .then(String, (error) => (/NOPERM|ACL failure/.test(error.message) ? "refused" : error.message));
    try {
      const attempts: [string, ...string[]][] = [
        ["GET", theirs],
        ["DEL", theirs],
        ["ZADD", `${shardPrefix("a-b")}:work:prioritized`, "1", "job"],
        ["COPY", theirs, `${shardPrefix("a")}:copy`],
        ["EVAL", "return redis.call('GET', ARGV[1])", "0", theirs],
        ["KEYS", "*"],
        ["SCAN", "0"],
        ["RANDOMKEY"],
        ["FLUSHALL"],
        ["SCRIPT", "FLUSH"],
        ["CLIENT", "KILL", "USER", "a-b"],
        ["CONFIG", "SET", "maxmemory", "1"],
        ["PUBLISH", "channel", "text"],
      ];
      for (const attempt of attempts)
        expect([attempt, await answer(...attempt)]).toEqual([attempt, "refused"]);
      expect(await admin.get(theirs)).toBe(epoch);
      expect(await answer("SET", lockKey("HTTPScaledObject/other/app"), "token")).toBe("OK");
    } finally {
      client.disconnect();
    }
  }),
);

test.concurrent(
  "a refused command is not repeated, and attempts leave no connection behind",
  withRig(async (rig) => {
    const { admin, url } = await rig.server();
    await admin.acl("SETUSER", "a", "-@blocking");
    const { seen } = rig.controller({ url }, USER, { keys: [] });
    await waitFor(() => seen.attempts.length >= 4);
    const refusals = Number(/errorstat_NOPERM:count=(\d+)/.exec(await admin.info("errorstats"))![1]);
    expect(refusals).toBeLessThanOrEqual(2 * seen.attempts.length);
    await waitFor(async () => expect(await admin.client("LIST")).not.toContain("user=a "));
  }),
);

type Setup = (rig: Rig) => Promise<[values: object, secret: Record<string, string>]>;

const withAcl =
  (...rules: string[]): Setup =>
  async (rig) => {
    const { admin, url } = await rig.server();
    await admin.acl("SETUSER", "a", ...rules);
    return [{ url }, USER];
  };
const withArguments =
  (...args: string[]): Setup =>
  async (rig) => [{ url: (await rig.server({ args })).url }, USER];
const overTls =
  (host: string, without?: string): Setup =>
  async (rig) => {
    const keys = Object.entries(rig.tlsKeys).filter(([key]) => !without || !key.startsWith(without));
    return [
      { url: `rediss://${host}:${(await rig.server({ tls: true })).port}` },
      { ...USER, ...Object.fromEntries(keys) },
    ];
  };

const MISTAKES: [string, RegExp, Setup][] = [
  ["a wrong password", /WRONGPASS.*password in redis.existingSecret/, withAcl("resetpass", ">other")],
  [
    "no password",
    /NOAUTH.*password in redis.existingSecret/,
    async (rig) => [{ url: (await rig.server()).url }, {}],
  ],
  [
    "an ACL for another shard's keys",
    /NOPERM.*~shardgate:\{a\}:\*/,
    withAcl("resetkeys", "~shardgate:{b}:*", "~shardgate:lock:*"),
  ],
  ["an ACL without the locks", /NOPERM.*~shardgate:lock:\*/, withAcl("resetkeys", "~shardgate:{a}:*")],
  ["an ACL without the command that waits for jobs", /NOPERM.*bzpopmin/, withAcl("-@blocking")],
  ["an ACL without a command that scripts use", /ACL failure.*ACL user/, withAcl("-xadd")],
  ["an unknown CA", /certificate.*ca\.crt/, overTls(SERVER_NAME, "ca.")],
  ["no client certificate", /tls\.crt/, overTls(SERVER_NAME, "tls.")],
  ["a certificate for another name", /altnames.*tlsServerName/, overTls("127.0.0.1")],
  [
    "no TLS for a port that wants it",
    /TLS/,
    async (rig) => [{ url: (await rig.server({ tls: true })).url }, USER],
  ],
  ["a full Redis", /OOM.*maxmemory/, withArguments("--maxmemory", "1")],
  [
    "a replica",
    /READONLY.*primary/,
    async (rig) => withArguments("--replicaof", "127.0.0.1", String((await rig.server()).port))(rig),
  ],
  [
    "a database that does not exist",
    /DB index/,
    async (rig) => [{ url: `${(await rig.server()).url}/99` }, USER],
  ],
  [
    "a malformed URL in the Secret",
    /"url" of redis.existingSecret/,
    async () => [{}, { url: `redis://a:${PASSWORD}@` }],
  ],
  [
    "a server that quotes the command which it does not know",
    /unknown command/,
    withArguments("--rename-command", "HELLO", "", "--rename-command", "AUTH", ""),
  ],
];

test.concurrent.each(MISTAKES)(
  "%s is reported with its remedy, without a hot loop or the password",
  withRig(async (rig, _name: string, report: RegExp, setUp: Setup) => {
    const { queue, seen } = rig.controller(...(await setUp(rig)));
    await waitFor(() => expect(queue.problem?.message).toMatch(report));
    await waitFor(() => seen.attempts.length >= 4);
    // The three pauses are at least 100, 200 and 400 ms.
    expect(seen.attempts[3]! - seen.attempts[0]!).toBeGreaterThan(650);
    expect(seen.log).toContain("RedisUnavailable");
    expect(seen.log + queue.problem?.message).not.toContain("s3cret");
  }),
);
