import { Agent } from "node:http";
import { afterEach, describe, expect, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

describe("metrics", () => {
  test("have the add-on's names, labels and buckets", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    rig.app("app", [app]);
    rig.app("cold", []);
    for (const method of ["GET", "GET", "PURGE"]) await send(rig.port, "app.test", { method });
    await send(rig.port, "unknown.test");
    raw(rig.port, "GET / HTTP/1.1\r\nHost: cold.test\r\n\r\n");
    await until(
      async () => (await rig.metric("interceptor_request_concurrency", { route_name: "cold" })) === 1,
    );

    const text = await rig.metrics.render();
    const route = 'route_name="app",route_namespace="shop",shard="test"';
    expect(text).toContain(`interceptor_request_count_total{code="200",method="GET",${route}} 2\n`);
    expect(text).toContain(`interceptor_request_count_total{code="200",method="_OTHER",${route}} 1\n`);
    expect(text).toContain(
      `interceptor_request_duration_seconds_count{code="200",method="GET",${route}} 2\n`,
    );
    expect(text).toContain(`interceptor_request_concurrency{${route}} 0\n`);
    expect(await rig.metric("interceptor_request_count_total", { code: 404, route_name: "" })).toBe(1);
    const bounds = text.matchAll(
      /^interceptor_request_duration_seconds_bucket\{le="(.+?)",code="200",method="GET"/gm,
    );
    expect(Array.from(bounds, ([, le]) => le).join(" ")).toBe(
      "0.005 0.01 0.025 0.05 0.075 0.1 0.25 0.5 0.75 1 2.5 5 7.5 10 +Inf",
    );
  });

  test("keep their number whatever URLs and hosts are asked for, and however many routes come and go", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    const agent = new Agent({ keepAlive: true });
    rig.app("stays", [app]);
    const round = async (i: number) => {
      const { object } = rig.app(`app${i}`, [app]);
      await Promise.all(
        [`app${i}`, "stays", `none${i}`].map((host) =>
          send(rig.port, `${host}.test`, { agent, path: `/${i}?${i}` }),
        ),
      );
      rig.server.router.removeRoute(object.key);
    };
    const series = async () => (await rig.metrics.render()).replace(/ \S+$/gm, "");
    await round(0);
    const before = await series();
    for (let i = 1; i < 100; i++) await round(i);
    expect(await series()).toBe(before);
    expect(await rig.metric("interceptor_request_count_total")).toBe(200);
  });
});

test("the access log is off unless asked for, and holds neither query nor fields", async () => {
  const entries = [];
  for (const values of [{}, { accessLog: true }]) {
    const rig = await startRig(values);
    rig.app("app", [await recordingApp()]);
    await send(rig.port, "app.test", { path: "/a?token=secret", headers: { authorization: "secret" } });
    entries.push(rig.logs);
  }
  expect(entries).toMatchObject([
    [],
    [{ key: "InterceptorRoute/shop/app", method: "GET", path: "/a", status: 200 }],
  ]);
  expect(JSON.stringify(entries)).not.toContain("secret");
});

test("coldStartHeader: false leaves answers unmarked", async () => {
  const rig = await startRig({ coldStartHeader: false });
  rig.app("app", [await recordingApp()]);
  expect((await send(rig.port, "app.test")).headers).not.toHaveProperty("x-keda-http-cold-start");
});
