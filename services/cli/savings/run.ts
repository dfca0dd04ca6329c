import { readFile } from "node:fs/promises";
import { makeKey } from "../../../shared/api/meta.ts";
import { FairLimiter } from "../../../shared/runtime/fair-limiter.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { readAppReport } from "../cluster/app-report.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { readShards } from "../cluster/shards.ts";
import { EXIT_OK, type CommandContext, type CommonOptions } from "../context.ts";
import { ADDRESS_HINT, parseAddress } from "./address.ts";
import { findPrometheus } from "./find-prometheus.ts";
import { readHistory } from "./history.ts";
import { periodOf } from "./period.ts";
import { Prometheus } from "./prometheus.ts";
import { renderSavings } from "./render.ts";
import { buildReport, type SleeplessApp } from "./report.ts";
import { addRecordedRequests, readTemplateRequests } from "./requests.ts";

interface SavingsOptions extends CommonOptions {
  /** In seconds, as is `step`. */
  readonly since: number;
  readonly step?: number;
  readonly cpuPrice?: number;
  readonly memoryPrice?: number;
  readonly prometheus?: string;
  readonly prometheusTokenFile?: string;
}

/** Each takes a request to a scaler. */
const MAX_LAST_REQUESTS = 100;

export async function savings(
  { cluster, terminal }: CommandContext,
  options: SavingsOptions,
): Promise<number> {
  const period = periodOf(cluster.now(), options.since, options.step);
  terminal.progress("Looking for Prometheus");
  const prometheus = await choosePrometheus(cluster, options);
  terminal.progress(`Asking Prometheus at ${prometheus.description}`);
  const history = await readHistory(prometheus, period, {
    namespace: options.namespace,
    keepStep: options.step !== undefined,
  });

  terminal.progress("Reading the workloads' requests");
  const requests = await readTemplateRequests(cluster, history);
  await addRecordedRequests(requests, prometheus, history).catch((error: unknown) =>
    terminal.warn(`the requests of deleted workloads are unknown: ${messageOf(error)}`),
  );
  const prices = { cpu: options.cpuPrice, memory: options.memoryPrice };
  const report = buildReport(prometheus.description, history, requests, prices);
  await addLastRequests(cluster, report.neverSlept);
  terminal.print(report, (safe) => renderSavings(safe, terminal.wide));
  return EXIT_OK;
}

async function choosePrometheus(cluster: Cluster, options: SavingsOptions): Promise<Prometheus> {
  const { prometheus: spelled = "", prometheusTokenFile: tokenFile } = options;
  const address = parseAddress(spelled);
  if (!address && spelled.trim() !== "") throw new Error(`--prometheus: ${ADDRESS_HINT}`);
  if (tokenFile !== undefined && address?.via !== "url")
    throw new Error(
      "--prometheus-token-file needs a URL in --prometheus, since the API server passes no token on",
    );
  if (!address) return findPrometheus(cluster);
  return new Prometheus(address, cluster, tokenFile === undefined ? undefined : await readToken(tokenFile));
}

async function readToken(file: string): Promise<string> {
  const text = await readFile(file, "utf8").catch((error: unknown) => {
    throw new Error(`--prometheus-token-file: ${messageOf(error)}; check the path`);
  });
  // The error for an invalid header would repeat the token.
  if (!/^[!-~]+$/.test(text.trim()))
    throw new Error(`--prometheus-token-file: put one token in ${file}, and nothing else`);
  return text.trim();
}

/** Asks the scalers for the last request of the Apps that requests keep awake. */
async function addLastRequests(cluster: Cluster, sleepless: readonly SleeplessApp[]): Promise<void> {
  const apps = sleepless.filter(
    (app) => app.shard && app.keptAwake.some(({ reason }) => reason === "Requests"),
  );
  if (apps.length === 0) return;
  if (apps.length > MAX_LAST_REQUESTS)
    cluster.warn(`the last request is read for only ${MAX_LAST_REQUESTS} apps; pick a namespace with -n`);
  const shards = await cluster.ifAllowed(readShards(cluster), "list shards", "the last requests are unknown");
  const limiter = new FairLimiter();
  const read = async (app: SleeplessApp): Promise<void> => {
    const shard = shards?.find(({ name }) => name === app.shard);
    const key = makeKey(app.kind, app.namespace, app.name);
    app.lastRequest = shard && (await readAppReport(cluster, shard, key))?.lastRequest;
  };
  await Promise.all(
    apps.slice(0, MAX_LAST_REQUESTS).map((app) => limiter.run(app.namespace, () => read(app))),
  );
}
