import { afterEach, describe, expect, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { http2Session, raw, send, sendHttp2 } from "./support/clients.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

const at = (value: string) => [{ paths: [{ value }] }];

describe("a placeholder", () => {
  test("answers 503 while the app is cold, and is counted so that the app wakes", async () => {
    const rig = await startRig();
    const response = {
      body: "<h1>Wäking</h1>",
      headers: { Refresh: "5", "Content-Length": "1", Connection: "x" },
    };
    const { load } = rig.app("app", [], { coldStart: { placeholder: { response } } });
    const expected = {
      status: 503,
      body: response.body,
      headers: { refresh: "5", "content-type": "text/html; charset=utf-8" },
    };
    expect(await send(rig.port, "app.test")).toMatchObject(expected);
    expect(await sendHttp2(http2Session(rig.port), "app.test")).toMatchObject(expected);
    expect([load.used, load.open]).toEqual([true, 0]);
    rig.pods("app", [await recordingApp()]);
    expect((await send(rig.port, "app.test")).body).toBe("app");
  });

  test("with overflow: Placeholder answers only requests beyond maxPendingRequests", async () => {
    const rig = await startRig();
    const placeholder = { response: { statusCode: 429, body: "later" } };
    const { load } = rig.app("app", [], {
      coldStart: { placeholder, maxPendingRequests: 1, overflow: "Placeholder" },
    });
    const first = send(rig.port, "app.test");
    await until(() => load.held === 1);
    expect(await send(rig.port, "app.test")).toMatchObject({ status: 429, body: "later" });
    rig.pods("app", [await recordingApp()]);
    expect((await first).body).toBe("app");
  });
});

describe("static routes", () => {
  test("answer by mode, the first match wins, and none is counted", async () => {
    const rig = await startRig();
    const staticRoutes = [
      { rules: at("/robots.txt"), responseMode: "Always", response: { body: "always" } },
      { rules: [...at("/health"), { headers: [{ name: "X-Probe" }] }], response: { body: "asleep" } },
      { rules: at("/health/deep"), response: { body: "hidden" } },
      { rules: at("/empty"), responseMode: "Always", response: { statusCode: 204, body: "no" } },
    ];
    const { load } = rig.app("app", [], { staticRoutes });
    const ask = () =>
      Promise.all(
        [
          { path: "/robots.txt" },
          { path: "/health/deep" },
          { headers: { "x-probe": "1" } },
          { path: "/empty" },
        ].map(async (options) => {
          const { status, body } = await send(rig.port, "app.test", options);
          return `${status} ${body}`;
        }),
      );
    expect(await ask()).toEqual(["200 always", "200 asleep", "200 asleep", "204 "]);
    rig.pods("app", [await recordingApp()]);
    expect(await ask()).toEqual(["200 always", "200 app", "200 app", "204 "]);
    expect(load.used).toBe(false);
    const head = await raw(
      rig.port,
      "HEAD /robots.txt HTTP/1.1\r\nHost: app.test\r\nConnection: close\r\n\r\n",
    ).closed;
    expect(head).toMatch(/Content-Length: 6\r\n.*\r\n\r\n$/s);
  });

  test("take bodies from a ConfigMap of their namespace, by key or by path", async () => {
    const rig = await startRig();
    const data = { "index.html": "home", "a b.css": "style", "page.json": "{}" };
    rig.stores.configMaps.set({
      kind: "ConfigMap",
      metadata: { namespace: "shop", name: "pages" },
      data,
      binaryData: { "dot.png": "UE5H" },
    });
    const from = (bodyFromConfigMap: object) => ({
      staticRoutes: [{ rules: [{}], response: { bodyFromConfigMap } }],
    });
    rig.app("bypath", [], from({ name: "pages" }));
    rig.app("bykey", [], from({ name: "pages", key: "page.json" }));
    rig.app("nokey", [], from({ name: "pages", key: "absent" }));
    rig.app("elsewhere/nomap", [], from({ name: "pages" }));
    const ask = async (host: string, path = "/") => {
      const { status, headers, body } = await send(rig.port, `${host}.test`, { path });
      return status === 200 ? [headers["content-type"]?.split(";")[0], body] : status;
    };
    expect(await ask("bypath", "/?q")).toEqual(["text/html", "home"]);
    expect(await ask("bypath", "/a%20b.css")).toEqual(["text/css", "style"]);
    expect(await ask("bypath", "/dot.png")).toEqual(["image/png", "PNG"]);
    expect(await ask("bypath", "/constructor")).toEqual([undefined, ""]);
    expect(await ask("bykey", "/any")).toEqual(["application/json", "{}"]);
    expect([await ask("nokey"), await ask("nomap")]).toEqual([500, 500]);
    expect(rig.logs.map(({ detail }) => detail)).toEqual([
      expect.stringContaining("no key absent"),
      expect.stringContaining("http.keda.sh/response-body"),
    ]);
  });
});

test("no route is a 404, and a port that the Service lacks a 500", async () => {
  const rig = await startRig();
  rig.app("app", [await recordingApp()], { target: { service: "app", portName: "absent" } });
  expect([(await send(rig.port, "none.test")).status, (await send(rig.port, "app.test")).status]).toEqual([
    404, 500,
  ]);
});
