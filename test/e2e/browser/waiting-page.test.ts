/** The waiting page in Firefox, served by the real request path. Screenshots go to .test-run/browser/. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test } from "@jest/globals";
import { httpApp } from "../../component/interceptor/support/apps.ts";
import { cleanUp } from "../../component/interceptor/support/lifetime.ts";
import { startShard } from "../../component/interceptor/support/shard.ts";
import { PLAIN_HOST, startFirefox } from "./firefox.ts";

afterEach(cleanUp);

const SCREENSHOTS = join(import.meta.dirname, "../../../.test-run/browser");
const POD = { port: 1 };
const WAKING = { state: "Waking", usualWakeSeconds: 40 };
const STEPS = `Array.from(document.querySelectorAll("li"), (item) => item.textContent)`;

function save(name: string, image: Buffer) {
  mkdirSync(SCREENSHOTS, { recursive: true });
  writeFileSync(join(SCREENSHOTS, `${name}.png`), image);
}

async function startPreview(page = "true") {
  const shard = await startShard();
  const annotations = { "shardgate.dev/waiting-page": page };
  await shard.object("web", { hosts: [PLAIN_HOST, "localhost"], pods: [], annotations });
  shard.environment(WAKING);
  const gets: string[] = [];
  const app = await httpApp(({ method, url }, response) => {
    if (method === "GET" && url !== "/favicon.ico") gets.push(url!);
    response
      .writeHead(method === "GET" ? 200 : 405, { "content-type": "text/html" })
      .end("<h1>The shop</h1>");
  });
  const finishWaking = () => ["db", "api", "web"].forEach((name) => shard.pods(name, [app]));
  return { ...shard, gets, finishWaking, url: `http://${PLAIN_HOST}:${shard.port}/` };
}

test.each([PLAIN_HOST, "localhost"])(
  "at %s, the page follows the steps without reloading, and then loads the app once at the same URL",
  async (host) => {
    const [preview, browser] = await Promise.all([startPreview(), startFirefox()]);
    const url = `http://${host}:${preview.port}/login?once=1#cart`;
    await browser.visit(url);
    expect(await browser.evaluate("document.title")).toBe("preview is waking up");
    expect(await browser.evaluate(STEPS)).toEqual([
      "db Starting",
      "api Waiting",
      "web Waiting",
      "worker Waiting",
    ]);
    await browser.evaluate(`document.querySelector("a").focus()`);

    preview.pods("db", [POD]);
    await browser.shows("Starting api. 2 of 4 steps done.");
    expect(await browser.evaluate(STEPS)).toEqual([
      "db Ready",
      "api Starting",
      "web Waiting",
      "worker Started",
    ]);
    preview.environment({ ...WAKING, neverReady: ["api"] });
    await browser.shows("api has not become ready");
    expect(await browser.evaluate("document.activeElement.tagName")).toBe("A");
    const fetched = `performance.getEntriesByType("resource").filter((entry) => entry.initiatorType !== "fetch")`;
    expect(await browser.evaluate(fetched)).toEqual([]);

    preview.finishWaking();
    await browser.shows("The shop");
    expect(await browser.evaluate("location.href")).toBe(url);
    expect(preview.gets).toEqual(["/login?once=1"]);
  },
);

test("without JavaScript, the page reloads until the app is there", async () => {
  const [preview, browser] = await Promise.all([startPreview(), startFirefox({ javascript: false })]);
  const url = `${preview.url}login?once=1#cart`;
  await browser.visit(url);
  expect(await browser.evaluate(`document.querySelectorAll("noscript > meta").length`)).toBe(1);
  preview.pods("db", [POD]);
  await browser.shows("Starting api.");
  preview.finishWaking();
  await browser.shows("The shop");
  expect(await browser.evaluate("location.href")).toBe(url);
  expect(preview.gets).toEqual(["/login?once=1"]);
});

/** The contrast ratio of WCAG 2, for two colours written as `rgb(r, g, b)`. */
function contrast(...colours: string[]) {
  const luminances = colours.map((colour) => {
    const [r, g, b] = colour.match(/\d+/g)!.map((part) => ((Number(part) / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r! + 0.7152 * g! + 0.0722 * b! + 0.05;
  });
  return Math.max(...luminances) / Math.min(...luminances);
}

test.each(["light", "dark"])(
  "in %s mode, the page is legible, has its roles and fits a phone",
  async (mode) => {
    const [preview, browser] = await Promise.all([startPreview(), startFirefox({ dark: mode === "dark" })]);
    preview.pods("db", [POD]);
    await browser.resize(640, 560);
    await browser.visit(preview.url);
    save(mode, await browser.screenshot("body"));
    expect(await browser.accessible("h1")).toEqual({ role: "heading", name: "preview is waking up" });
    expect(await browser.accessible("ol")).toEqual({ role: "list", name: "Steps" });
    expect((await browser.accessible("#status")).role).toBe("status");

    // A window cannot be as narrow as a phone, so a frame stands in.
    const long = "w".repeat(200);
    const workloads = [
      { name: "db", service: "db" },
      { name: "api", service: "api" },
      { name: "web", service: "web", after: ["api"] },
      { name: long, service: "long" },
    ];
    preview.environment({ ...WAKING, neverReady: [long] }, { spec: { workloads } });
    const frame = `<!doctype html><iframe src="${preview.url}" width="320" height="568" style="border: 0"></iframe>`;
    const phone = await httpApp((_request, response) =>
      response.setHeader("content-type", "text/html").end(frame),
    );
    await browser.resize(640, 760);
    await browser.visit(`http://${PLAIN_HOST}:${phone.port}/`);
    save(`${mode}-phone`, await browser.screenshot("iframe"));
    await browser.enterFrame();
    await browser.shows("has not become ready");
    expect(await browser.evaluate("document.documentElement.scrollWidth")).toBeLessThanOrEqual(320);

    const card = await browser.evaluate(`getComputedStyle(document.querySelector("main")).backgroundColor`);
    expect(contrast(card, "rgb(0, 0, 0)") < 2).toBe(mode === "dark");
    const texts = `Array.from(document.querySelectorAll("main *"), (element) => getComputedStyle(element).color)`;
    const colours = new Set<string>(await browser.evaluate(texts));
    expect(colours.size).toBe(5);
    for (const colour of colours) expect(contrast(colour, card)).toBeGreaterThan(4.5);
  },
);

test("the page of a sleeping app gives the waking time, and goes on to the wake-up when that comes", async () => {
  const [preview, browser] = await Promise.all([startPreview(), startFirefox()]);
  const annotations = { "shardgate.dev/asleep-until": "2999-01-07T08:00:00Z" };
  preview.environment({ state: "Asleep" }, { annotations });
  await browser.visit(preview.url);
  expect(await browser.evaluate("document.body.innerText")).toMatch(
    /preview is asleep.*7 January 2999.*08:00/s,
  );
  save("asleep", await browser.screenshot("main"));
  preview.environment(WAKING);
  await browser.shows("preview is waking up");
  preview.finishWaking();
  await browser.shows("The shop");
});

test("a team's own page reloads with no code of its own", async () => {
  const [preview, browser] = await Promise.all([startPreview("configmap/ours"), startFirefox()]);
  const data = { "index.html": "<!doctype html><h1>Hold on for {{name}}</h1><ul>{{steps}}</ul>" };
  preview.stores.configMaps.set({ kind: "ConfigMap", metadata: { name: "ours", namespace: "shop" }, data });
  await browser.visit(`${preview.url}#cart`);
  await browser.shows("Hold on for preview");
  preview.finishWaking();
  await browser.shows("The shop");
  expect(await browser.evaluate("location.hash")).toBe("#cart");
});
