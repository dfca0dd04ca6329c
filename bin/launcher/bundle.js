// Joins the command and the services into a few files. A process then keeps neither the comments, nor the unused parts of
// libraries, nor a record for each of a thousand modules, which saves a tenth of its memory and most of its start-up.
import { readdirSync, readFileSync } from "node:fs";
import { cp, rm, writeFile } from "node:fs/promises";
import { isBuiltin } from "node:module";
import { basename, join } from "node:path";

/** These read files from their own folders, or are loaded only for a feature that most shards do not use. */
const EXTERNAL = ["@grpc/*", "@kubernetes/*", "@opentelemetry/*", "grpc-health-check", "koffi"];
const OUTPUT = "dist/services/cli";

/**
 * Importing a built-in module runs all its lazy getters, and those of node:http alone load a second HTTP client. This takes
 * them as `require` does, so that only what is used is loaded.
 * @type {import("esbuild").Plugin}
 */
const lazyBuiltins = {
  name: "lazy-builtins",
  setup(build) {
    build.onResolve({ filter: /^[a-z]/ }, ({ path, kind }) =>
      kind === "import-statement" && isBuiltin(path) ? { path, namespace: "builtin" } : undefined,
    );
    build.onLoad({ filter: /./, namespace: "builtin" }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule(${JSON.stringify(path)});`,
    }));
  },
};

/**
 * BullMQ does not declare that its modules have no side effects, so its backend for PostgreSQL would stay in.
 * @type {import("esbuild").Plugin}
 */
const pureBullmq = {
  name: "pure-bullmq",
  setup(build) {
    build.onResolve({ filter: /^\./ }, async ({ path, importer, resolveDir, kind }) =>
      importer.includes("/node_modules/bullmq/")
        ? { ...(await build.resolve(path, { resolveDir, kind })), sideEffects: false }
        : undefined,
    );
  },
};

/**
 * @param {string} root
 * @param {string[]} assets The files that the services read from beside their code.
 * @returns {Promise<void>}
 */
export async function bundle(root, assets) {
  const { build } = await import("esbuild");
  await rm(join(root, "dist/services"), { recursive: true, force: true });
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: ["services/cli/main.ts"],
    outdir: OUTPUT,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    mainFields: ["module", "main"],
    // `debug` takes supports-color if it is installed, which it is only for the tests.
    external: [...EXTERNAL, "supports-color"],
    plugins: [lazyBuiltins, pureBullmq],
    // Names stay as they are, so that a stack trace can be read.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 500,
    legalComments: "none",
    metafile: true,
    banner: {
      js: 'import{createRequire as requireFrom}from"node:module";const require=requireFrom(import.meta.url);',
    },
  });
  for (const file of assets) await cp(join(root, file), join(root, OUTPUT, basename(file)));
  await writeFile(join(root, OUTPUT, "LICENSES.txt"), licencesOf(root, Object.keys(metafile.inputs)));
}

/**
 * @param {string} root
 * @param {string[]} inputs
 * @returns {string} The licences of the packages that those files belong to.
 */
function licencesOf(root, inputs) {
  const packages = new Set(
    inputs.flatMap((file) => /.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []),
  );
  const texts = [...packages].sort().flatMap((folder) =>
    readdirSync(join(root, folder))
      .filter((name) => /^(licen[cs]e|notice)/i.test(name))
      .map((name) => `${folder}\n\n${readFileSync(join(root, folder, name), "utf8")}`),
  );
  return texts.join("\n\n");
}
