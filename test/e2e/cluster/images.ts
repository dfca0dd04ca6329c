/** Builds the images for the real node. No registry is needed: the base image is made of this machine's programs. */
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { parse } from "yaml";
import { ROOT, TOOLS } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";

export const PAUSE_IMAGE = "localhost/pause:test";
const BASE_IMAGE = "localhost/node:test";
const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const PRODUCT_IMAGE = `docker.io/library/shardgate:${version}`;
const ECHO_IMAGE = "docker.io/shardgate/echo:latest";

/** The names under which the install page pushes them. */
export const PUSHED_AS = {
  [PRODUCT_IMAGE]: `registry.example.com/you/shardgate:${version}`,
  [ECHO_IMAGE]: `registry.example.com/you/shardgate/echo:${version}`,
};

/** Leaves an archive of each image in `folder`, under the names that the charts and sample apps use. */
export async function buildImages(folder: string): Promise<void> {
  mkdirSync(folder, { recursive: true });
  const storage = [
    `--root=${join(folder, "storage")}`,
    `--runroot=${join(folder, "run")}`,
    "--storage-driver=overlay",
  ];
  const build = (image: string, ...args: string[]) =>
    run("buildah", [
      ...storage,
      "bud",
      "--isolation=chroot",
      "--pull-never",
      "--layers",
      `--tag=${image}`,
      ...args,
    ]);
  const save = (image: string, name: string) =>
    run("buildah", [...storage, "push", image, `docker-archive:${join(folder, name)}.tar:${image}`]);
  const npm = async (setting: string) => (await run("npm", ["config", "get", setting])).trim();

  const scratch = async (image: string, programs: string[], instruction: string) => {
    const context = mkdtempSync(join(folder, "context-"));
    await copyPrograms(join(context, "root"), programs);
    writeFileSync(
      join(context, "Dockerfile"),
      `FROM scratch\nCOPY root /\nENV PATH=/usr/local/bin:/bin\n${instruction}\n`,
    );
    await build(image, context);
  };

  await scratch(PAUSE_IMAGE, ["sleep"], 'ENTRYPOINT ["sleep", "infinity"]');
  await save(PAUSE_IMAGE, "pause");

  const { redis } = parse(await run("helm", ["show", "values", join(ROOT, "charts/platform")]));
  await scratch(redis.image, ["redis-server"], "");
  await save(redis.image, "redis");

  // The machine's npm cache already holds every dependency.
  const offline = `ENV npm_config_cache=/npm npm_config_offline=true npm_config_registry=${await npm("registry")}`;
  await scratch(BASE_IMAGE, ["node", "sh", "env", "find", "chmod"], offline);
  const product = [
    `--file=${join(ROOT, "deploy/Dockerfile")}`,
    `--build-arg=BASE_IMAGE=${BASE_IMAGE}`,
    `--volume=${await npm("cache")}:/npm`,
  ];
  await build(PRODUCT_IMAGE, ...product, ROOT);
  await save(PRODUCT_IMAGE, "shardgate");
  await build(ECHO_IMAGE, ...product, "--target=echo", ROOT);
  await save(ECHO_IMAGE, "echo");

  await run("buildah", [...storage, "rmi", "--all", "--force"]);
}

/** Lays the programs and their libraries out as in the official Node image, with the sandbox's tools under /usr/local. */
async function copyPrograms(root: string, programs: string[]): Promise<void> {
  const prefix = dirname(TOOLS);
  const copy = (source: string, target = source.replace(prefix, "/usr/local")) =>
    cpSync(realpathSync(source), join(root, target), { recursive: true });

  for (const name of programs) {
    const path = (await run("which", [name])).trim();
    copy(path, `${path.startsWith(prefix) ? "/usr/local" : ""}/bin/${name}`);
    for (const [library] of (await run("ldd", [path])).matchAll(/\/\S+(?= \()/g)) copy(library);
  }
  if (!programs.includes("node")) return;
  copy(join(prefix, "lib/node_modules/npm"));
  symlinkSync("../lib/node_modules/npm/bin/npm-cli.js", join(root, "usr/local/bin/npm"));
  symlinkSync("../bin", join(root, "usr/bin"));
  mkdirSync(join(root, "tmp"));
}
