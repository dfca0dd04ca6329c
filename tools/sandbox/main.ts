// The entry point of `shardgate sandbox`.
import { Command, Option } from "commander";
import { messageOf } from "../../shared/runtime/log.ts";
import { isRunning } from "./control.ts";
import { start, stop } from "./host.ts";
import { Installer, PREVIEW_HOST, realCrds, sampleHost } from "./install.ts";
import { EVERYTHING, Layout, SHARDS, type Endpoints } from "./layout.ts";

interface Options {
  detach?: boolean;
  wait: boolean;
  publish?: boolean;
  stop?: boolean;
  reload?: true | string[];
}

const layout = new Layout(process.cwd());
const interrupted = new AbortController();

function welcome({ gateway, prometheus }: Endpoints, detached: boolean): string {
  const stopCommand =
    process.env.npm_lifecycle_event === "start" ? "npm stop" : "npx shardgate sandbox --stop";
  return `
Open a sleeping environment of four workloads in a browser, and watch it wake:

  http://${PREVIEW_HOST}:${new URL(gateway).port}/

Each shard also has a sleeping app. Wake one through the gateway:

${SHARDS.map((shard) => `  curl -i -H 'Host: ${sampleHost(shard)}' ${gateway}/`).join("\n")}

Watch it go back to zero, and look round:

  .sandbox/bin/kubectl get deployments --namespace team-a --watch
  .sandbox/bin/kubectl get shards,environments,httpscaledobjects,httproutes --all-namespaces

Prometheus is at ${prometheus}, and the pods' logs are in .sandbox/pods/.
${detached ? `\`${stopCommand}\`` : "Ctrl-C"} stops the sandbox.`;
}

async function run({ detach = false, wait, publish }: Options): Promise<void> {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interrupted.abort());
  // A wrong SHARDGATE_CRDS throws here, before anything has started.
  realCrds();
  const progress = (step: string): void =>
    console.error(`${process.uptime().toFixed(1).padStart(5)} s  ${step}`);
  const sandbox = await start(
    layout,
    { ...EVERYTHING, preview: true, wait, publish },
    progress,
    interrupted.signal,
  );
  progress("Ready");
  console.log(welcome(sandbox.endpoints, detach));
  if (detach) sandbox.detach();
  else await sandbox.ended;
}

async function reload(components: string[]): Promise<void> {
  if (!(await isRunning(layout))) throw new Error("no sandbox is running in this folder; start one first");
  await new Installer(layout).reload(components);
  console.log("The shards run the current code.");
}

const options = new Command("shardgate sandbox")
  .description(
    "Run a cluster with three shards on this machine, without root or Docker. Its files go in ./.sandbox.",
  )
  .option("--detach", "return once all is ready, and leave the sandbox running")
  .option("--no-wait", "do not wait for the shards, so as to look into one that does not start")
  .option("--publish", "for containers: serve the gateway on 0.0.0.0:8080 and Prometheus on 0.0.0.0:9090")
  .addOption(new Option("--stop", "stop the sandbox that was started in this folder").conflicts("detach"))
  .addOption(
    new Option("--reload [components...]", "load the current code and charts into the running sandbox")
      .choices(["controller", "interceptor", "scaler"])
      .conflicts(["detach", "stop"]),
  )
  .parse()
  .opts<Options>();

try {
  if (options.stop) {
    console.log((await stop(layout)) ? "The sandbox has stopped." : "No sandbox is running in this folder.");
  } else if (options.reload) {
    await reload(options.reload === true ? [] : options.reload);
  } else {
    await run(options);
  }
} catch (error) {
  if (!interrupted.signal.aborted) console.error(`shardgate: ${messageOf(error)}`);
  process.exitCode = interrupted.signal.aborted ? 130 : 1;
}
