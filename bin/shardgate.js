#!/usr/bin/env node
// The `shardgate` command. It runs on Node 20 and hands over to Node 24, which the product needs.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { prepareCheckout, ROOT } from "./launcher/checkout.js";
import { handOver, launch } from "./launcher/run.js";
import { provide, SANDBOX_TOOLS } from "./launcher/tools.js";

await launch(async () => {
  const args = process.argv.slice(2);
  if (args[0] === "sandbox") {
    const tools = await provide(SANDBOX_TOOLS);
    if (!args.includes("--stop")) await prepareCheckout(tools);
    await handOver(
      join(tools, "node"),
      [join(ROOT, "dist/tools/sandbox/main.js"), ...args.slice(1)],
      [tools],
    );
    return;
  }

  const cli = join(ROOT, "dist/services/cli/main.js");
  if (Number.parseInt(process.versions.node) >= 24) {
    await prepareCheckout();
    await import(pathToFileURL(cli).href);
    return;
  }
  const tools = await provide(SANDBOX_TOOLS);
  await prepareCheckout(tools);
  await handOver(join(tools, "node"), [cli, ...args], []);
});
