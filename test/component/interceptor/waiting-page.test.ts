/** Who gets the waiting page, and what it says. test/e2e/browser has what a browser makes of it. */
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { recordingApp } from "./support/apps.ts";
import { http2Session, send, sendHttp2 } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

const MARK = "x-shardgate-waiting-page";
const BROWSER = { accept: "text/html,application/xhtml+xml,*/*;q=0.8" };

async function startWeb({ page = "true", annotations = {}, ...options }: any = {}) {
  const shard = await startShard();
  annotations = { "shardgate.dev/waiting-page": page, ...annotations };
  const web = await shard.object("web", { pods: [], annotations, ...options });
  const { load } = shard.server.router.routes.get("InterceptorRoute/shop/web")!;
  stopClock();
  /** Sends a request, and lets a second pass once it is held. */
  async function afterASecond<Answer>(request: () => Promise<Answer>) {
    const answer = request();
    await until(() => load.held === 1);
    jest.advanceTimersByTime(999);
    expect(load.held).toBe(1);
    jest.advanceTimersByTime(1);
    return { answer };
  }
  const navigate = (path = "/") => send(shard.port, "web.test", { headers: BROWSER, path });
  const visit = async (path?: string) => (await afterASecond(() => navigate(path))).answer;
  return { ...shard, web, load, afterASecond, navigate, visit };
}

const stepsOf = (html: string) =>
  Array.from(html.matchAll(/<b>(.*?)<\/b> <span>(\w+)/g), ([, a, b]) => `${a} ${b}`);

describe("the waiting page", () => {
  test("comes after a second, cannot be cached, repeats nothing of the request, and wakes the app", async () => {
    const shard = await startWeb();
    const { status, headers, body } = await shard.visit("/<script>needle</script>");
    expect([status, shard.load.used, shard.load.open]).toEqual([503, true, 0]);
    expect(headers).toMatchObject({
      "content-type": "text/html; charset=utf-8",
      "cache-control": "no-store",
      "retry-after": "5",
      "content-security-policy": expect.stringMatching(/^default-src 'none'; script-src 'sha256-/),
    });
    expect(body).toContain("<title>web is waking up</title>");
    expect(stepsOf(body)).toEqual(["web Starting"]);
    expect(body).not.toMatch(/needle|\{\{|https?:|usually/);
    const overHttp2 = await shard.afterASecond(() =>
      sendHttp2(http2Session(shard.port), "web.test", BROWSER),
    );
    expect((await overHttp2.answer).body).toBe(body);
  });

  test("is not shown for an app that wakes within the second", async () => {
    const shard = await startWeb();
    const answer = shard.navigate();
    await until(() => shard.load.held === 1);
    jest.advanceTimersByTime(999);
    shard.pods("web", [shard.web]);
    jest.advanceTimersByTime(1);
    expect((await answer).body).toBe("web");
  });

  test.each([
    [true, "GET", { "sec-fetch-mode": "navigate" }],
    [true, "GET", { accept: "Text/HTML" }],
    [true, "OPTIONS", { [MARK]: "poll" }],
    [false, "GET", {}],
    [false, "GET", { accept: "*/*" }],
    [false, "GET", { accept: "application/json, text/html" }],
    [false, "GET", { accept: "text/html;q=0, */*" }],
    [false, "GET", { ...BROWSER, "sec-fetch-mode": "cors" }],
    [false, "GET", { ...BROWSER, "x-requested-with": "XMLHttpRequest" }],
    [false, "GET", { accept: "text/html, image/gif, image/jpeg, */*; q=0.2", "user-agent": "Java/17.0.2" }],
    [false, "GET", { ...BROWSER, connection: "upgrade", upgrade: "websocket" }],
    [false, "POST", { ...BROWSER, "sec-fetch-mode": "navigate" }],
    [false, "OPTIONS", BROWSER],
  ])("is shown (%s) for %s with %j", async (isShown, method, headers) => {
    const shard = await startWeb();
    const { answer } = await shard.afterASecond(() => send(shard.port, "web.test", { method, headers }));
    shard.pods("web", [shard.web]);
    expect((await answer).status).toBe(isShown ? 503 : 200);
  });

  test.each(["", "False", "yes"])("is not shown with the annotation %j", async (page) => {
    const shard = await startWeb({ page });
    const { answer } = await shard.afterASecond(shard.navigate);
    shard.pods("web", [shard.web]);
    expect((await answer).body).toBe("web");
  });

  test("shows an Environment's steps and usual wait, and names a step that never gets ready", async () => {
    const shard = await startWeb();
    shard.environment({ state: "Waking", usualWakeSeconds: 170 });
    shard.pods("db", [{ port: 1 }]);
    const { body } = await shard.visit();
    expect(stepsOf(body)).toEqual(["db Ready", "api Starting", "web Waiting", "worker Started"]);
    expect(body).toMatch(/preview is waking up.*Starting api\. 2 of 4 steps done\..*about 3 minutes/s);

    shard.environment({ state: "Waking", neverReady: ["db", "api"] });
    const failing = await shard.visit();
    expect(stepsOf(failing.body).slice(0, 2)).toEqual(["db Ready", "api Failing"]);
    expect(failing.body).toContain("too long: api has not become ready");
  });

  test("of a stand-alone app gives the last wake-up that someone waited for", async () => {
    const shard = await startWeb();
    const wake = async (afterMs: number) => {
      await shard.visit();
      jest.advanceTimersByTime(afterMs);
      shard.pods("web", [shard.web]);
      shard.pods("web", []);
    };
    await wake(11_000);
    await wake(600_000);
    expect((await shard.visit()).body).toContain("It usually takes about 12 seconds.");
  });

  test("of a stand-alone app says that the scaler finds it failing", async () => {
    const shard = await startWeb({
      status: { conditions: [{ type: "BackendReady", reason: "NeverReady" }] },
    });
    expect(stepsOf((await shard.visit()).body)).toEqual(["web Failing"]);
  });

  test("gives the end of a scheduled sleep in the schedule's zone, at once, and wakes nothing", async () => {
    const shard = await startWeb();
    jest.setSystemTime(new Date("2030-01-05T12:00:00Z"));
    const schedule = { timeZone: "Europe/Berlin", asleep: [{ days: "Sat-Sun", from: "00:00", to: "24:00" }] };
    shard.environment({ state: "Asleep" }, { spec: { schedule } });
    const { status, headers, body } = await shard.navigate();
    expect([status, headers[MARK], shard.load.used]).toEqual([503, "asleep", false]);
    expect(headers["retry-after"]).toBe(String(35 * 3600));
    expect(body).toMatch(/preview is asleep.*Monday,? 7 January 2030 at 00:00 \(Europe\/Berlin\)/s);
    expect(body).toContain('http-equiv="refresh" content="60"');
  });

  test("replaces the placeholder for browsers only", async () => {
    const shard = await startWeb({ spec: { coldStart: { placeholder: { response: { body: "later" } } } } });
    expect((await shard.visit()).headers[MARK]).toBe("waking");
    expect((await send(shard.port, "web.test")).body).toBe("later");
  });

  test("comes at once if no more requests can be held", async () => {
    const shard = await startWeb({ spec: { coldStart: { maxPendingRequests: 1 } } });
    const held = shard.ask("web.test");
    await until(() => shard.load.held === 1);
    expect((await shard.navigate()).headers[MARK]).toBe("waking");
    expect(await shard.metric("shardgate_refusals_total", { reason: "route_full" })).toBe(1);
    shard.pods("web", [shard.web]);
    await held;
  });

  test("is not shown for an ignored request, which would wait for ever", async () => {
    const shard = await startWeb({ annotations: { "shardgate.dev/ignore-paths": "/health" } });
    expect((await shard.navigate("/health")).body).toContain("do not wake it");
  });

  test("does not take the place of a mirror's copy", async () => {
    const shard = await startWeb({ readyFor: "live" });
    await shard.object("live", { readyFor: "live" });
    shard.split({ live: 1 }, { web: 100 });
    await shard.afterASecond(() => shard.ask("live.test", { headers: BROWSER }));
    const mirror = await recordingApp();
    shard.pods("web", [mirror]);
    await until(() => mirror.seen.length > 0);
    expect(mirror.seen).toMatchObject([{ headers: BROWSER }]);
  });
});

describe("a team's own page", () => {
  async function startWithPage(data?: object) {
    const shard = await startWeb({ page: " ConfigMap/ours " });
    if (data)
      shard.stores.configMaps.set({ kind: "ConfigMap", metadata: { name: "ours", namespace: "shop" }, data });
    return shard;
  }

  test("has its placeholders filled, and reloads by a header", async () => {
    const page =
      "Grüße {{name}}|{{ state }}|{{title}}|{{status}}|{{usualWait}}|{{reloadAfter}}|{{other}}|{{steps}}";
    const { status, headers, body } = await (await startWithPage({ "index.html": page })).visit();
    expect(body).toBe(
      'Grüße web|waking|web is waking up|Starting web.||5|{{other}}|<li class="starting"><b>web</b> <span>Starting</span></li>',
    );
    expect([status, headers.refresh, headers["cache-control"]]).toEqual([503, "5", "no-store"]);
    expect(headers).not.toHaveProperty("content-security-policy");
  });

  test.each([
    [undefined, "there is no ConfigMap ours with the label"],
    [{ "page.html": "ours" }, "no page under the key index.html"],
    [{ "index.html": "{{steps}}".repeat(65) }, "more than 64 placeholders"],
  ])("gives way to the built-in page if it is unusable, and the log says why (%#)", async (data, detail) => {
    const shard = await startWithPage(data);
    expect((await shard.visit()).body).toContain("<title>web is waking up</title>");
    await shard.visit();
    expect(shard.logs).toMatchObject([
      { key: "InterceptorRoute/shop/web", detail: expect.stringContaining(detail) },
    ]);
  });
});
