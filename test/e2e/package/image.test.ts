import { existsSync, globSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { isBuiltin } from "node:module";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "@jest/globals";
import { init, parse } from "es-module-lexer";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";
import { usePrivateSandbox } from "../../support/index.ts";
import { buildStages, type Stage } from "./dockerfile.ts";

// The folder is outside the checkout, where Node would find a missing package in the checkout's node_modules.
const folder = mkdtempSync(join(tmpdir(), "shardgate-image-"));
const BUNDLE = "app/dist/services/cli";
let product: Stage;
let echo: Stage;

beforeAll(async () => {
  ({ default: product, echo } = (await buildStages(folder)) as any);
}, 900_000);
afterAll(() => rmSync(folder, { recursive: true, force: true }));

function filesIn(cwd: string, pattern: string): string[] {
  return globSync(pattern, { cwd }).filter((path) => statSync(join(cwd, path)).isFile());
}

const outsideModules = ({ root }: Stage) =>
  filesIn(root, "**/*").filter((path) => !path.startsWith("app/node_modules/"));

test("the image has package.json, its packages, and the bundle with its assets and licences, and nothing else", () => {
  const assets = filesIn(ROOT, "{services,shared}/**/*").filter((path) => !path.endsWith(".ts"));
  const bundled = [...assets.map((path) => basename(path)), "LICENSES.txt"].map(
    (name) => `${BUNDLE}/${name}`,
  );
  const others = outsideModules(product).filter((path) => dirname(path) !== BUNDLE || !path.endsWith(".js"));
  expect(others.sort()).toEqual(["app/package.json", ...bundled].sort());
  const licences = readFileSync(join(product.root, BUNDLE, "LICENSES.txt"), "utf8");
  for (const name of ["bullmq", "ioredis", "zod"]) expect(licences).toContain(`node_modules/${name}\n`);
});

test("every import in the image resolves there, and every package is there for one of them", async () => {
  await init;
  const app = join(product.root, "app");
  // The bundle has its own copy of the packages that its licences name.
  const licences = readFileSync(join(product.root, BUNDLE, "LICENSES.txt"), "utf8");
  const imported = new Set(
    Array.from(licences.matchAll(/^node_modules\/((?:@[^/]+\/)?[^/\n]+)/gm), ([, name]) => name!),
  );
  // This one is required, on first use.
  imported.add("mime-types");
  for (const file of filesIn(app, "dist/**/*.js")) {
    const [imports] = parse(readFileSync(join(app, file), "utf8"));
    for (const name of imports.flatMap(({ n }) => n ?? [])) {
      if (name.startsWith(".")) statSync(join(app, dirname(file), name));
      else if (!isBuiltin(name)) imported.add(/^(@[^/]+\/)?[^/]+/.exec(name)![0]);
    }
  }
  const installed = globSync("{*,@*/*}/package.json", { cwd: join(app, "node_modules") }).map(dirname);
  expect(installed).toEqual(expect.arrayContaining(["bullmq", ...imported]));

  // A Set's iterator also visits what is added to it on the way.
  const needed = new Set(imported);
  for (const name of needed) {
    const home = join(app, "node_modules", name);
    const manifests = ["package.json", ...globSync("**/node_modules/{*,@*/*}/package.json", { cwd: home })];
    for (const path of manifests.map((manifest) => join(home, manifest)).filter(existsSync)) {
      const { dependencies, optionalDependencies, peerDependencies } = JSON.parse(readFileSync(path, "utf8"));
      for (const next in { ...dependencies, ...optionalDependencies, ...peerDependencies }) needed.add(next);
    }
  }
  expect(installed.filter((name) => !needed.has(name))).toEqual([]);
});

test("the sample app's image has only that app", () => {
  expect(outsideModules(echo).sort()).toEqual(["app/dist/tools/echo/main.js", "app/package.json"]);
});

test("`shardgate sandbox` in the image says where the sandbox is", async () => {
  const main = join(product.root, product.entrypoint![1]!);
  await expect(run(process.execPath, [main, "sandbox", "--detach"])).rejects.toThrow(
    "run `npx shardgate sandbox`",
  );
});

describe("with the images' files as the only code", () => {
  const sb = usePrivateSandbox();

  test("a shard installs, passes helm test, wakes the sample app, upgrades and uninstalls", async () => {
    const mainOf = ({ root, entrypoint }: Stage) => join(root, entrypoint![1]!);
    const scriptOf = (pod: { pid(): number }) =>
      readFileSync(`/proc/${pod.pid()}/cmdline`, "utf8").split("\0")[1];
    symlinkSync(join(product.root, "app"), sb.layout.build("built"));
    symlinkSync(join(echo.root, "app"), sb.layout.build("latest"));

    // With its hooks, Helm runs `validate` before the install, `hook upgrade` and `hook delete`.
    const namespace = await sb.namespace();
    const values = { selector: { namespaces: [namespace] }, image: { tag: "built" } };
    const shard = await sb.installShard("built", values, { args: [] });
    expect((await shard.pods()).map(scriptOf)).toEqual(Array(3).fill(mainOf(product)));
    expect(await sb.helm("test", "built", `--namespace=${shard.namespace}`)).toMatch(/Phase:\s+Succeeded/);

    const app = await sb.app({ namespace });
    expect((await app.request()).json?.app).toBe(app.name);
    expect((await app.pods()).map(scriptOf)).toEqual([mainOf(echo)]);
    const socket = new WebSocket(await (await app.pods())[0]!.url(8080));
    socket.onopen = () => socket.send("hello");
    const echoed = await new Promise<MessageEvent>((resolve, reject) => {
      socket.onmessage = resolve;
      socket.onerror = reject;
    });
    socket.close();
    expect(echoed.data).toBe("hello");

    await app.remove();
    await shard.upgrade({ hooks: { podLabels: { upgraded: "yes" } } });
    await shard.uninstall();
  }, 600_000);
});
