import { pipeline } from "node:stream/promises";
import { setMaxListeners } from "node:events";
import { hostname } from "node:os";
import type { Component } from "../api/names.ts";
import type { Config } from "../config/schema.ts";
import { KubeClient } from "../kube/client.ts";
import { loadCredentials } from "../kube/credentials.ts";
import { serveAdmin } from "../runtime/admin-server.ts";
import { createLogger, type Logger } from "../runtime/log.ts";
import { Metrics } from "../runtime/metrics.ts";

export const METRICS_PORT = 2223;

/** What every service starts from. */
export interface ServiceContext {
  readonly config: Config;
  readonly component: Component;
  readonly shard: string;
  /** The namespace that the shard is installed in. */
  readonly namespace: string;
  readonly pod: string;
  readonly kube: KubeClient;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Aborts on SIGTERM or SIGINT. The process ends when the service's `run` has returned. */
  readonly signal: AbortSignal;
}

/** Sets up logging, metrics and signals, runs one service until it has shut down, and gives the exit code. */
export async function runService(
  component: Component,
  config: Config,
  run: (context: ServiceContext) => Promise<void>,
): Promise<number> {
  const shard = config.shard.name;
  const pod = process.env.POD_NAME || hostname();
  const log = createLogger(config.log.level, { shard, component, pod });
  const credentials = await loadCredentials();
  const namespace = process.env.POD_NAMESPACE || credentials.namespace;
  const kube = new KubeClient(credentials, `shardgate-${component}`);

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
    await run({ config, component, shard, namespace, pod, kube, log, metrics, signal: stopping.signal });
    log.info("stopped");
    return 0;
  } catch (err) {
    log.fatal({ err }, "cannot run");
    return 1;
  } finally {
    stopped.abort();
    kube.close();
  }
}
