import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, relative } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { ROOT, TOOLS } from "../../../tools/sandbox/layout.ts";
import { Sandbox } from "../../support/sandbox.ts";
import { waitFor } from "../../support/wait.ts";

const folder = mkdtempSync(join(tmpdir(), "shardgate package "));
const source = join(folder, "source");

/** The user's own Node and npm, and nothing that `npm test` has added. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name)),
  ),
  PATH: process.env
    .PATH!.split(delimiter)
    .filter((entry) => entry !== TOOLS && !entry.includes("node_modules/.bin"))
    .join(delimiter),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args, { cwd, env })).stdout;
}

beforeAll(async () => {
  const generated = /^(\.git|\.releases|\.sandbox|\.test-run|dist|node_modules)$/;
  cpSync(ROOT, source, { recursive: true, filter: (path) => !generated.test(relative(ROOT, path)) });
  await run(source, "git", "init", "--quiet");
  await run(source, "git", "add", "--all");
  await run(
    source,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--quiet",
    "--message=test",
  );
});

afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function packed(): Promise<string> {
  await run(source, "ln", "-s", join(ROOT, "node_modules"), "node_modules");
  return join(source, (await run(source, "npm", "pack", "--silent")).trim());
}

test.concurrent.each([
  ["npm pack", packed],
  ["a git URL", async () => `git+file://${source}`],
])(
  "installed from %s, the sandbox wakes an app in each shard",
  async (name, specifier) => {
    const project = join(folder, name);
    mkdirSync(project);
    writeFileSync(join(project, "package.json"), "{}");
    await run(project, "npm", "install", await specifier());
    const shardgate = (...args: string[]) => run(project, "npx", "--no", "--", "shardgate", ...args);

    const sandbox = new Sandbox(project);
    try {
      const welcome = await shardgate("sandbox", "--detach");
      const curls = [...welcome.matchAll(/curl -i -H 'Host: (hello\.(.+?)\..+)' (\S+)/g)];
      expect(curls.map(([, , shard]) => shard)).toEqual(["team-a", "general", "canary"]);
      for (const [, host, shard, via] of curls) {
        const { status, json } = await sandbox.request(host!, { via });
        expect([status, json?.app]).toEqual([200, `hello-${shard}`]);
      }
      const replicas = [
        "get",
        "deployment/hello",
        "--namespace=team-a",
        "--output=jsonpath={.spec.replicas}",
      ];
      await waitFor(async () => (await sandbox.kubectl(...replicas)) === "0");
      expect(await shardgate("validate", "--config", join(ROOT, "tools/sandbox/shards/canary.yaml"))).toMatch(
        /is valid/,
      );

      const pid = sandbox.program("kube-apiserver").pid();
      expect(await shardgate("sandbox", "--stop")).toBe("The sandbox has stopped.\n");
      expect(() => readFileSync(`/proc/${pid}/stat`)).toThrow("ENOENT");
    } finally {
      await shardgate("sandbox", "--stop");
    }
  },
  600_000,
);
