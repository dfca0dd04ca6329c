import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { NODE_IP } from "../../../tools/sandbox/layout.ts";
import { HPAS } from "../../../shared/api/resources.ts";
import { METRICS_PORT } from "../../../shared/service/run-service.ts";
import { type Pod, usePrivateSandbox, waitFor } from "../../support/index.ts";

const sb = usePrivateSandbox();

async function serveCpuOf({ name, namespace, ip, object }: Pod): Promise<void> {
  const pod = {
    metadata: { name, namespace, labels: object.metadata!.labels },
    container: object.spec!.containers[0]!.name,
  };
  sb.spawn(process.execPath, [
    join(import.meta.dirname, "../../support/cpu-metrics.ts"),
    sb.layout.state("tls.crt"),
    sb.layout.state("tls.key"),
    `http://${ip}:${METRICS_PORT}/metrics`,
    JSON.stringify(pod),
  ]);
  await sb.apply(
    `
    {apiVersion: v1, kind: Service, metadata: {name: cpu, namespace: default}, spec: {ports: [{port: 443}]}}`,
    `
    {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
     metadata: {name: cpu, namespace: default, labels: {kubernetes.io/service-name: cpu}},
     ports: [{port: 4443}], endpoints: [{addresses: [${NODE_IP}]}]}`,
    `
    {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1beta1.metrics.k8s.io},
     spec: {group: metrics.k8s.io, version: v1beta1, service: {name: cpu, namespace: default},
            insecureSkipTLSVerify: true, groupPriorityMinimum: 100, versionPriority: 100}}`,
  );
}

test("Kubernetes' HPA adds an interceptor when traffic raises its CPU use, and no request fails", async () => {
  const namespace = await sb.namespace("busy");
  const shard = await sb.installShard("busy", {
    selector: { namespaces: [namespace] },
    interceptor: {
      resources: { requests: { cpu: "10m" } },
      autoscaling: { enabled: true, minReplicas: 1, maxReplicas: 2, targetCpuPercent: 200 },
    },
  });
  const app = await sb.app({ namespace, replicas: 1 });
  const [first] = await shard.pods("interceptor");
  await serveCpuOf(first!);
  await waitFor(
    async () => {
      const [{ status }] = await sb.kube.list<any>(HPAS, { namespace: shard.namespace });
      expect(status.currentMetrics[0].resource.current.averageUtilization).toBeLessThan(200);
      expect(status.desiredReplicas).toBe(1);
    },
    { timeoutMs: 120_000 },
  );

  const load = app.load({ concurrency: 8, intervalMs: 1 });
  const second = await waitFor(
    async () =>
      (await shard.pods("interceptor")).find(({ name, ready }) => ready && name !== first!.name) ?? false,
    { timeoutMs: 120_000 },
  );
  await waitFor(async () => (await second.metric("interceptor_request_count_total")) > 0);
  expect((await load.stop()).failures).toEqual([]);
}, 400_000);
