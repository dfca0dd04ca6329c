#!/usr/bin/env node
// The `shardgate` command. It starts on Node 20 or later, and fetches Node 24 if needed, since the product needs that.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { prepareCheckout, ROOT } from "./launcher/checkout.js";
import { runInForeground, launch } from "./launcher/run.js";
import { installTools, SANDBOX_TOOLS } from "./launcher/tools.js";

await launch(async () => {
  const args = process.argv.slice(2);
  const cli = join(ROOT, "dist/services/cli/main.js");
  if (args[0] === "sandbox") {
    const tools = await installTools(SANDBOX_TOOLS);
    if (!args.includes("--stop")) await prepareCheckout(tools);
    const sandbox = join(ROOT, "dist/tools/sandbox/main.js");
    await runInForeground(join(tools, "node"), [sandbox, ...args.slice(1)], [tools]);
  } else if (Number.parseInt(process.versions.node) >= 24) {
    await prepareCheckout();
    await import(pathToFileURL(cli).href);
  } else {
    const tools = await installTools(SANDBOX_TOOLS);
    await prepareCheckout(tools);
    await runInForeground(join(tools, "node"), [cli, ...args], []);
  }
});
