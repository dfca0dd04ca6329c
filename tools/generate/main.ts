/** Writes the generated files. With `--check` it only lists those that are out of date, and then fails. */
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { generatedFiles } from "./generated.ts";

const check = process.argv.includes("--check");

for (const [name, text] of await generatedFiles()) {
  const path = join(import.meta.dirname, "../..", name);
  if (text === (await readFile(path, "utf8").catch(() => undefined))) continue;
  if (check) {
    console.error(`${name} is out of date; run "npm run generate"`);
    process.exitCode = 1;
  } else {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(path, text);
    console.log(`wrote ${name}`);
  }
}
