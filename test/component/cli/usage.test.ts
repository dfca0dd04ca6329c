import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "@jest/globals";
import { run } from "../../../tools/sandbox/shell.ts";
import { CLI, runCli, startCli } from "../../support/cli.ts";
import { freePort } from "../../support/ports.ts";

const folder = mkdtempSync(join(tmpdir(), "shardgate-cli-"));
const missing = join(folder, "missing");
afterAll(() => rmSync(folder, { recursive: true }));

test("--help loads no library but the one that parses arguments", async () => {
  const trace = `import { registerHooks } from "node:module";
    registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) });`;
  const output = await run(process.execPath, [
    "--import",
    `data:text/javascript,${encodeURIComponent(trace)}`,
    CLI,
    "--help",
  ]);
  expect(output).toContain("Usage: shardgate");
  const files = output.match(/^file:.*/gm)!.map((url) => readFileSync(new URL(url), "utf8"));
  // The bundle keeps the names of a library's classes.
  const libraries = ["CommanderError", "ZodError", "YAMLError", "KubeConfig", "UnrecoverableError"];
  expect(libraries.filter((name) => files.some((text) => text.includes(name)))).toEqual(["CommanderError"]);
});

test.concurrent.each([
  [["status", "-o", "xml"], "Write one of json, yaml, wide"],
  [["status", "-n", "a", "-A"], "cannot be used with"],
  [["status", "-n", "Team A"], "Write the name of a namespace"],
  [["drain", "a", "--timeout", "soon"], "write a duration such as"],
  [["sleep", "a", "--for", "25d"], "up to 24d"],
  [["-n", "a", "drain", "b"], "drain takes no namespace"],
  [["savings", "--since", "7"], "Write a duration from 1s to 366d"],
  [["savings", "--cpu-price", "-1"], "with a point and no currency"],
  [["stauts"], "Did you mean status?"],
  [["status"], `no kubeconfig at ${missing}`],
])("%j fails with a remedy", async (args, message) => {
  expect(await startCli(missing, args).ended).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("an API server that is down is named", async () => {
  const server = `https://127.0.0.1:${await freePort()}`;
  const kubeconfig = join(folder, "kubeconfig");
  const config = {
    clusters: [{ name: "c", cluster: { server } }],
    users: [{ name: "u", user: { token: "s3cret" } }],
    contexts: [{ name: "down", context: { cluster: "c", user: "u" } }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const { code, stderr } = await runCli(kubeconfig, ["doctor", "--context", "down"]);
  expect({ code, stderr }).toEqual({
    code: 1,
    stderr: expect.stringContaining(`cannot reach the API server at ${server}`),
  });
  expect(stderr).not.toContain("s3cret");
});
