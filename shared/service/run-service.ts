import { pipeline } from "node:stream/promises";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import type { Component } from "../api/names.ts";
import type { Config } from "../config/schema.ts";
import { KubeClient } from "../kube/client.ts";
import { loadCredentials } from "../kube/credentials.ts";
import { serveAdmin } from "../runtime/admin-server.ts";
import { createLogger, type Logger } from "../runtime/log.ts";
import { releaseMemoryAtRest } from "../runtime/memory.ts";
import { Metrics } from "../runtime/metrics.ts";
import { Readiness } from "../runtime/readiness.ts";
import { type Informers, startInformers } from "./informers.ts";

export const METRICS_PORT = 2223;

/** What every service starts from. */
export interface ServiceContext {
  readonly config: Config;
  /** The components that run in this process, this one included. */
  readonly components: readonly Component[];
  readonly shard: string;
  /** The namespace that the shard is installed in. */
  readonly namespace: string;
  readonly pod: string;
  readonly kube: KubeClient;
  readonly log: Logger;
  /** These three are shared by the components of the process. The informers run until all have returned. */
  readonly informers: Informers;
  readonly readiness: Readiness;
  readonly metrics: Metrics;
  /** Aborts on SIGTERM or SIGINT. The process ends when each component's `run` has returned. */
  readonly signal: AbortSignal;
}

export type Run = (context: ServiceContext) => Promise<void>;

/** Sets up logging, metrics, caches and signals, runs some components until they have shut down, and gives the exit code. */
export async function runServices(
  name: string,
  config: Config,
  services: ReadonlyMap<Component, Run>,
): Promise<number> {
  const shard = config.shard.name;
  const pod = process.env.POD_NAME || hostname();
  const baseLog = createLogger(config.log.level, { shard, pod });
  const log = baseLog.child({ component: name });
  const credentials = await loadCredentials();
  const namespace = process.env.POD_NAMESPACE || credentials.namespace;

  const stopping = new AbortController();
  const stopped = new AbortController();
  setMaxListeners(0);
  for (const name of ["SIGTERM", "SIGINT"] as const) {
    process.once(name, () => {
      log.info({ signal: name }, "shutting down");
      stopping.abort();
    });
  }
  process.on("uncaughtException", (err) => {
    log.fatal({ err }, "crashed");
    process.exit(1);
  });

  const metrics = new Metrics(shard);
  metrics.addProcessMetrics();
  try {
    await serveAdmin(
      METRICS_PORT,
      {
        "/metrics": async (_request, response) => {
          response.writeHead(200, { "content-type": metrics.contentType });
          await pipeline(metrics.scrape(), response).catch((error: NodeJS.ErrnoException) => {
            // A scraper that gives up is no fault of this process.
            if (error.code !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
          });
        },
      },
      log,
      stopped.signal,
    );
    log.info({ namespace }, "starting");
    void releaseMemoryAtRest(log, stopping.signal);
    const components = [...services.keys()];
    const common = { config, components, shard, namespace, pod, metrics };
    // The API server records a client's name as the manager of the fields that it writes, in either profile.
    const client = (user: string): KubeClient => new KubeClient(credentials, `shardgate-${user}`);
    const kube = client(name);
    const informers = startInformers({ ...common, kube, log, signal: stopped.signal });
    const shared = { ...common, informers, readiness: new Readiness(components), signal: stopping.signal };
    await Promise.all(
      Array.from(services, ([component, run]) =>
        run({
          ...shared,
          kube: component === name ? kube : client(component),
          log: baseLog.child({ component }),
        }),
      ),
    );
    log.info("stopped");
    return 0;
  } catch (err) {
    log.fatal({ err }, "cannot run");
    return 1;
  } finally {
    stopped.abort();
  }
}
