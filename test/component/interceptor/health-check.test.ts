import { afterEach, expect, test } from "@jest/globals";
import { httpApp } from "./support/apps.ts";
import { http2Session, send, sendHttp2 } from "./support/clients.ts";
import { cleanUp } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const headers = { "user-agent": "GoogleHC/1.0" };

async function rigWithCatchAll() {
  const rig = await startRig();
  rig.app("any", [await httpApp((_, response) => response.end("app"))], { rules: [{ hosts: ["*"] }] });
  return rig;
}

test.each(["10.4.0.7", "10.4.0.7:8080", "[fd00::7]:8080"])(
  "Google's health check of %s gets 200 from an interceptor without routes",
  async (host) => {
    const { port } = await startRig();
    expect((await send(port, host, { headers })).status).toBe(200);
    expect((await sendHttp2(http2Session(port), host, headers)).status).toBe(200);
    expect((await send(port, host)).status).toBe(404);
  },
);

test("it does not reach a route for any host, or count as that route's traffic", async () => {
  const rig = await rigWithCatchAll();
  expect((await send(rig.port, "10.4.0.7", { headers })).body).toBe("ok\n");
  expect(await rig.metric("interceptor_request_count_total")).toBe(0);
});

test.each([
  ["names a host", "shop.test", { headers }],
  ["has passed a gateway", "10.4.0.7", { headers: { ...headers, "x-forwarded-for": "192.0.2.1" } }],
  ["has another path", "10.4.0.7", { headers, path: "/healthz" }],
  ["has another method", "10.4.0.7", { headers, method: "POST" }],
  ["comes from another client", "10.4.0.7", { headers: { "user-agent": "curl/8" } }],
])("a request that %s is routed", async (_, host, options) => {
  const rig = await rigWithCatchAll();
  expect((await send(rig.port, host, options)).body).toBe("app");
  expect(await rig.metric("interceptor_request_count_total")).toBe(1);
});
