/** Runs this folder's tests in a network namespace that has only loopback, so that the browser can reach nothing else. */
import { launch, runInForeground } from "../../../bin/launcher/run.js";
import { BROWSER_TOOLS, installTools } from "../../../bin/launcher/tools.js";

await launch(async () => {
  const tools = await installTools(BROWSER_TOOLS);
  const isolated = ["--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"];
  const variables = ["--setenv", "SHARDGATE_SUITE", "browser", "--setenv", "SHARDGATE_BROWSER_TOOLS", tools];
  const jest = ["npm", "test", "--silent", "--", "--verbose", ...process.argv.slice(2)];
  await runInForeground("bwrap", [...isolated, ...variables, ...jest], []);
});
