import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { parse } from "yaml";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";

const read = (path: string) => parse(readFileSync(join(ROOT, path), "utf8"));

test("actionlint accepts the workflow", async () => {
  await expect(run("actionlint", [join(ROOT, ".github/workflows/ci.yaml")])).resolves.toBe("");
});

test("docker-compose accepts its file, whose paths exist and whose ports stay on loopback", async () => {
  const { services } = parse(
    await run("docker-compose", [`--file=${join(ROOT, "docker-compose.yml")}`, "config"]),
  );
  const { sandbox, grafana } = services;
  expect(existsSync(join(sandbox.build.context, sandbox.build.dockerfile))).toBe(true);
  expect(readdirSync(grafana.volumes[0].source)).toContain("shardgate-shards.json");
  expect([...sandbox.ports, ...grafana.ports].map(({ host_ip }) => host_ip)).toEqual(
    Array(3).fill("127.0.0.1"),
  );
});

test.each(["platform", "shard"])(
  "the %s chart passes helm lint and has the package's version",
  async (chart) => {
    const values = chart === "shard" ? ["--set=selector.all=true"] : [];
    expect(await run("helm", ["lint", "--strict", join(ROOT, "charts", chart), ...values])).toMatch(
      /0 chart\(s\) failed/,
    );
    const { version } = read("package.json");
    expect(read(`charts/${chart}/Chart.yaml`)).toMatchObject({ version, appVersion: version });
  },
);
