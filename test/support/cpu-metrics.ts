/** Stands in for the metrics server, which needs a real kubelet. It serves one pod's CPU use, read from the pod's own metrics. */
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";

const GROUP = "metrics.k8s.io/v1beta1";
const [certFile, keyFile, metricsUrl, pod] = process.argv.slice(2) as [string, string, string, string];
const { metadata, container } = JSON.parse(pod);

async function read(): Promise<{ seconds: number; at: number }> {
  const text = await (await fetch(metricsUrl)).text();
  return { seconds: Number(/^process_cpu_seconds_total\S* (\S+)/m.exec(text)![1]), at: Date.now() };
}

let last = await read();
// Like the metrics server, it never reports on a shorter window, in which one garbage collection would look like load.
await sleep(15_000);

async function podMetrics(): Promise<object> {
  const [before, now] = [last, (last = await read())];
  const windowMs = now.at - before.at;
  const cpu = `${Math.round((1e6 * (now.seconds - before.seconds)) / windowMs)}m`;
  const item = {
    metadata,
    timestamp: new Date(now.at).toISOString(),
    window: `${windowMs}ms`,
    containers: [{ name: container, usage: { cpu } }],
  };
  return { apiVersion: GROUP, kind: "PodMetricsList", metadata: {}, items: [item] };
}

const resources = [{ name: "pods", kind: "PodMetrics", namespaced: true, verbs: ["list"] }];
createServer({ cert: readFileSync(certFile), key: readFileSync(keyFile) }, ({ url = "" }, response) => {
  const send = (body: object) =>
    response.setHeader("content-type", "application/json").end(JSON.stringify(body));
  if (url.includes("/pods")) void podMetrics().then(send);
  else if (url.startsWith(`/apis/${GROUP}`))
    send({ apiVersion: "v1", kind: "APIResourceList", groupVersion: GROUP, resources });
  else response.writeHead(404).end();
}).listen(4443);
