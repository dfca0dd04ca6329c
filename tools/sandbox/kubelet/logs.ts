import { existsSync, readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import type { ServerResponse } from "node:http";
import { createServer } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { KUBELET_PORT, NODE_IP, type Layout } from "../layout.ts";

const LOGS = /^\/containerLogs\/([a-z0-9][-a-z0-9]*)\/([a-z0-9][-a-z0-9.]*)\/[^/?]+(?:\?(.*))?$/;

/** The part of the kubelet's API behind `kubectl logs`, with its `--tail` and `--follow`. */
export function serveLogs(layout: Layout): void {
  const tls = { key: readFileSync(layout.state("tls.key")), cert: readFileSync(layout.state("tls.crt")) };
  createServer(tls, (request, response) => {
    const [, namespace, pod, query] = LOGS.exec(request.url ?? "") ?? [];
    if (!namespace || !pod) {
      response.writeHead(501).end("the sandbox serves logs only; use .sandbox/bin/enter to reach a pod");
      return;
    }
    stream(layout.pod(namespace, pod), new URLSearchParams(query), response).catch(() => {
      if (response.headersSent) response.destroy();
      else response.writeHead(400).end(`the container of ${pod} has not started`);
    });
  }).listen(KUBELET_PORT, NODE_IP);
}

async function stream(files: string, query: URLSearchParams, response: ServerResponse): Promise<void> {
  await using log = await open(`${files}.log`);
  const lines = (await log.readFile("utf8")).split(/(?<=\n)/);
  const tail = Number(query.get("tailLines") ?? lines.length);
  response.write(lines.slice(Math.max(lines.length - tail, 0)).join(""));
  while (query.get("follow") === "true" && !response.closed && existsSync(`${files}.pid`)) {
    await sleep(250);
    response.write(await log.readFile());
  }
  response.end();
}
