import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { ROOT } from "../../tools/sandbox/layout.ts";
import { run } from "../../tools/sandbox/shell.ts";

test("the generated schemas, CRDs, dashboards and reference pages are current", async () => {
  await expect(run(process.execPath, [join(ROOT, "tools/generate/main.ts"), "--check"])).resolves.toBe("");
});
