import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { existsSync, openSync, readFileSync } from "node:fs";
import { createServer, type AddressInfo, type Server } from "node:net";
import { dirname, join, resolve as absolute } from "node:path";
import { messageOf } from "../../shared/runtime/log.ts";
import { isRunning, send } from "./control.ts";
import { resetFolder, writeEntryPoints } from "./folder.ts";
import {
  API_SERVER_IP,
  GATEWAY_PORT,
  NODE_IP,
  PROMETHEUS_PORT,
  ROOT,
  TOOLS,
  type Contents,
  type Endpoints,
  type Layout,
} from "./layout.ts";
import { run, waitFor } from "./shell.ts";

/** A message to the sandbox's first process. `forward` comes with a listening socket of the machine's network. */
export type HostMessage =
  { forward: { host: string; port: number } } | { boot: Contents; apiUrl: string } | { detach: true };
export type SandboxMessage = { progress: string } | { ready: true } | { failure: string };

const NAMESPACES = ["--user", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child"];
const INSIDE = join(ROOT, "dist/tools/sandbox/inside.js");
const REDIS_HOST = "shardgate-redis.shardgate-system.svc.cluster.local.";

export interface Started {
  endpoints: Endpoints;
  /** Settles when the sandbox has ended. */
  ended: Promise<unknown>;
  /** Lets the sandbox outlive this process. */
  detach(): void;
  /** Lets this process exit while the sandbox runs. The sandbox then ends too. */
  unref(): void;
}

/** Starts a sandbox and waits until it is ready. Unless detached, it ends with this process or on `signal`. */
export async function start(
  layout: Layout,
  contents: Contents,
  progress: (step: string) => void,
  signal: AbortSignal,
): Promise<Started> {
  if (await isRunning(layout))
    throw new Error(`a sandbox is already running in ${layout.dir}; stop it first`);
  const env = environment(layout);
  await checkMachine(env);
  resetFolder(layout);

  const log = openSync(`${layout.program("sandbox")}.log`, "a");
  const [init, ...args] = contents.init ?? ["unshare", ...NAMESPACES, process.execPath, INSIDE];
  const child = spawn(init!, args, {
    cwd: dirname(layout.dir),
    env,
    detached: true,
    stdio: ["ignore", log, log, "ipc"],
  });
  const ended = once(child, "exit");
  const ready = new Promise<void>((resolve, reject) => {
    const fail = (reason: string): void => reject(new Error(`${reason}\nThe logs are in ${layout.dir}.`));
    child.on("message", (report: SandboxMessage) => {
      if ("progress" in report) progress(report.progress);
      else if ("failure" in report) void ended.then(() => fail(report.failure));
      else resolve();
    });
    void ended.then(() => setImmediate(fail, "the sandbox ended before it was ready"));
  });
  signal.addEventListener("abort", () => child.connected && child.disconnect());

  const detach = (): void => {
    child.send({ detach: true } satisfies HostMessage, () => child.disconnect());
    child.unref();
  };
  const unref = (): void => {
    child.unref();
    child.channel?.unref();
  };
  try {
    const [endpoints] = await Promise.all([openPorts(child, layout, contents), ready]);
    return { endpoints, ended, detach, unref };
  } catch (error) {
    if (child.connected) child.disconnect();
    throw error;
  }
}

/** Stops the sandbox and waits until its processes are gone. Returns false if none was running. */
export async function stop(layout: Layout): Promise<boolean> {
  if (!(await isRunning(layout))) return false;
  const pid = readFileSync(`${layout.program("sandbox")}.pid`, "utf8").trim();
  // The sandbox may end before it answers.
  await send(layout, { action: "shutdown" }).catch(() => {});
  await waitFor("the sandbox to end", async () => {
    if (existsSync(`/proc/${pid}`)) throw new Error(`process ${pid} is still there`);
  });
  return true;
}

/** Opens the sandbox's ports on the machine's loopback, and tells it to boot. */
async function openPorts(child: ChildProcess, layout: Layout, contents: Contents): Promise<Endpoints> {
  const tell = (message: HostMessage, listener?: Server): Promise<void> =>
    new Promise((resolve) => child.send(message, listener, () => resolve()));
  /** Hands `listener` to the sandbox, which passes its connections to `host:port`. Returns the listener's URL. */
  const forward = async (scheme: string, listener: Server, host: string, port: number): Promise<string> => {
    const url = `${scheme}://127.0.0.1:${(listener.address() as AddressInfo).port}`;
    await tell({ forward: { host, port } }, listener);
    listener.close();
    return url;
  };

  const { publish } = contents;
  const web = await (publish ? listen(8080, "0.0.0.0") : listen(8080).catch(() => listen()));
  const gateway = await forward("http", web, NODE_IP, GATEWAY_PORT);
  const metrics = await (publish ? listen(9090, "0.0.0.0") : listen());
  const prometheus = await forward("http", metrics, NODE_IP, PROMETHEUS_PORT);
  const redis = await forward("redis", await listen(), REDIS_HOST, 6379);
  const endpoints: Endpoints = { gateway, prometheus, redis, proxies: {} };
  for (const shard of contents.shards) {
    const host = `shardgate-${shard}-proxy.shard-${shard}.svc.cluster.local.`;
    endpoints.proxies[shard] = await forward("http", await listen(), host, 8080);
  }
  writeEntryPoints(layout, endpoints);
  await tell({ boot: contents, apiUrl: await forward("https", await listen(), API_SERVER_IP, 443) });
  return endpoints;
}

async function listen(port = 0, address = "127.0.0.1"): Promise<Server> {
  const server = createServer().listen(port, address);
  await once(server, "listening");
  return server;
}

/** The sandbox's programs inherit few variables, so that the user's cluster, proxy and Helm settings cannot reach them. */
function environment(layout: Layout): NodeJS.ProcessEnv {
  const { PATH, TMPDIR, SHARDGATE_CRDS, SHARDGATE_ETCD } = process.env;
  return {
    PATH: `${TOOLS}:${PATH}:/usr/sbin:/sbin`,
    HOME: layout.state(),
    KUBECONFIG: layout.state("kubeconfig"),
    TMPDIR,
    SHARDGATE_CRDS: SHARDGATE_CRDS ? absolute(SHARDGATE_CRDS) : undefined,
    SHARDGATE_ETCD: SHARDGATE_ETCD ? absolute(SHARDGATE_ETCD) : undefined,
    // The Go programs collect garbage less often, which leaves more CPU time for the pods.
    GOGC: "200",
  };
}

async function checkMachine(env: NodeJS.ProcessEnv): Promise<void> {
  const folders = env.PATH!.split(":");
  const packages = { unshare: "util-linux", nsenter: "util-linux", mount: "mount", ip: "iproute2" };
  for (const [program, source] of Object.entries(packages)) {
    if (!folders.some((folder) => existsSync(join(folder, program)))) {
      throw new Error(`the sandbox needs \`${program}\`; install the package ${source}`);
    }
  }
  const etcd = env.SHARDGATE_ETCD;
  if (etcd) {
    await run(etcd, ["--version"]).catch((cause: unknown) => {
      throw new Error(`SHARDGATE_ETCD must be the path of an etcd program; ${etcd} does not run`, { cause });
    });
  }
  await run("unshare", [...NAMESPACES, "--mount-proc", "true"]).catch((cause: unknown) => {
    throw new Error(
      "this machine does not allow unprivileged user namespaces. On Ubuntu, run `sudo sysctl " +
        "kernel.apparmor_restrict_unprivileged_userns=0`; elsewhere, set kernel.unprivileged_userns_clone=1 " +
        `and user.max_user_namespaces above 0.\n${messageOf(cause).trim()}`,
    );
  });
}
