/** Headless Firefox, driven over the W3C WebDriver protocol. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onCleanup, until } from "../../component/interceptor/support/lifetime.ts";

/** Resolves to 127.0.0.1. Unlike that address, it is no secure context, so Firefox sends it no Sec-Fetch-Mode. */
export const PLAIN_HOST = "web.test";
const ELEMENT_KEY = "element-6066-11e4-a52e-4f735466cecf";

async function startDriver(tools: string) {
  const home = mkdtempSync(join(tmpdir(), "shardgate-firefox-"));
  const env = { ...process.env, HOME: home, TMPDIR: home, LD_LIBRARY_PATH: join(tools, "../lib") };
  const driver = spawn(join(tools, "geckodriver"), ["--port", "0", "--websocket-port", "0"], { env });
  const exited = once(driver, "exit");
  onCleanup(async () => {
    driver.kill();
    await exited;
    rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  });
  let output = "";
  for (const stream of [driver.stdout, driver.stderr]) stream.on("data", (data) => (output += data));
  const address = () => /Listening on (\S+)\n/.exec(output)?.[1];
  await until(address);
  return async (method: string, path: string, body?: object): Promise<any> => {
    const response = await fetch(`http://${address()}${path}`, {
      method,
      headers: { "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    const { value } = (await response.json()) as any;
    if (!response.ok) throw new Error(`${method} ${path}: ${value.message}\n${output}`);
    return value;
  };
}

export async function startFirefox({ javascript = true, dark = false } = {}) {
  const tools = process.env.SHARDGATE_BROWSER_TOOLS;
  if (!tools) throw new Error("run these tests with `npm run test:browser`");
  const call = await startDriver(tools);
  const prefs = {
    "javascript.enabled": javascript,
    "layout.css.prefers-color-scheme.content-override": dark ? 0 : 1,
    "network.dns.localDomains": PLAIN_HOST,
    "network.proxy.type": 0,
    "dom.security.https_first": false,
  };
  const options = { binary: join(tools, "FirefoxApp/firefox"), args: ["-headless"], prefs };
  const { sessionId } = await call("POST", "/session", {
    capabilities: { alwaysMatch: { "moz:firefoxOptions": options } },
  });
  const get = (path: string) => call("GET", `/session/${sessionId}${path}`);
  const post = (path: string, body: object) => call("POST", `/session/${sessionId}${path}`, body);
  onCleanup(() => call("DELETE", `/session/${sessionId}`));
  const find = (selector: string) => post("/element", { using: "css selector", value: selector });
  /** WebDriver can run a script even where the page cannot. */
  const evaluate = (expression: string) =>
    post("/execute/sync", { script: `return ${expression}`, args: [] });

  return {
    evaluate,
    visit: (url: string) => post("/url", { url }),
    resize: (width: number, height: number) => post("/window/rect", { width, height }),
    enterFrame: () => post("/frame", { id: 0 }),
    /** Waits for the text. A look can fail while the page reloads. */
    shows: (text: string) =>
      until(async () => (await evaluate("document.body.innerText").catch(() => ""))?.includes(text)),
    /** What Firefox tells a screen reader about an element. */
    async accessible(selector: string) {
      const path = `/element/${(await find(selector))[ELEMENT_KEY]}`;
      return { role: await get(`${path}/computedrole`), name: await get(`${path}/computedlabel`) };
    },
    async screenshot(selector: string) {
      return Buffer.from(await get(`/element/${(await find(selector))[ELEMENT_KEY]}/screenshot`), "base64");
    },
  };
}
