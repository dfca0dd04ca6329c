import { describe, expect, test } from "@jest/globals";
import { checkRedis } from "../../../services/cli/doctor/redis.ts";
import { checkStatus } from "../../../services/cli/doctor/status.ts";

const STORED =
  "cannot use Redis (WRONGPASS invalid username-password pair), so changes wait while traffic and scaling go on; correct username and password in redis.existingSecret";

function degraded(reason: string, message: string): any {
  const conditions = [{ type: "Degraded", status: "True", reason, message }];
  return { name: "a", leader: "pod", draining: false, object: { status: { conditions } } };
}

describe("the Redis check", () => {
  test("takes the remedy from the cause that the controller exports, whatever the condition says", () => {
    expect(checkRedis(degraded("RedisUnavailable", STORED), { redisUp: false, cause: "OOM" })).toEqual([
      {
        result: "failed",
        message: "the controller cannot use Redis: OOM",
        remedy: "raise Redis's maxmemory",
      },
    ]);
  });

  test.each([
    ["exports no cause", { redisUp: false as const }],
    ["exports a cause that is unknown here", { redisUp: false as const, cause: "constructor" }],
    ["cannot be asked", undefined],
  ])("fails for a controller that %s, and the Status check shows its message whole", (_name, queue) => {
    const shard = degraded("RedisUnavailable", STORED);
    expect([...checkStatus(shard), ...checkRedis(shard, queue)]).toEqual([
      { result: "failed", message: `RedisUnavailable: ${STORED}`, remedy: "see the Redis check" },
      {
        result: "failed",
        message: "the controller cannot use Redis",
        remedy: expect.stringContaining("Status"),
      },
    ]);
  });

  test("is skipped if no controller can be asked and the Shard has another fault", () => {
    expect(checkRedis(degraded("Forbidden", "not allowed"), undefined)).toMatchObject([
      { result: "skipped" },
    ]);
  });
});

test("the Status check shows a condition with an unknown reason, and sends the user to the log", () => {
  expect(checkStatus(degraded("FromTheFuture", "a; b; c"))).toEqual([
    { result: "failed", message: "FromTheFuture: a; b; c", remedy: "see the controller's log" },
  ]);
});
