#!/usr/bin/env node
// Runs a command in the checkout with Node 24, the pinned programs, the dependencies and a current dist/.
import { join } from "node:path";
import { prepareCheckout, ROOT } from "./launcher/checkout.js";
import { runInForeground, launch } from "./launcher/run.js";
import { installTools, SANDBOX_TOOLS, TEST_TOOLS } from "./launcher/tools.js";

await launch(async () => {
  const [command, ...args] = process.argv.slice(2);
  if (command === undefined) throw new Error("usage: node bin/dev.js COMMAND [ARGUMENT...]");
  const tools = await installTools(SANDBOX_TOOLS);
  const path = [tools, await installTools(TEST_TOOLS), join(ROOT, "node_modules/.bin")];
  await prepareCheckout(tools);
  await runInForeground(command, args, path);
});
