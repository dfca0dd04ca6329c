/** What a team's own manifests do to a sleeping app, and how the commands tell them. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { ALLOW_DIRECT_ROUTES } from "../../../shared/api/names.ts";
import { DEPLOYMENTS, INGRESSES, SERVICES } from "../../../shared/api/resources.ts";
import { runCli } from "../../support/cli.ts";
import { useSandbox } from "../../support/index.ts";
import { reaches, reports, SLEEPY } from "../../support/scaling.ts";

const sb = useSandbox();
let namespace: string;
beforeAll(async () => {
  namespace = await sb.namespace("manifests");
});

const cli = async (...args: string[]) => (await runCli(sb.kubeconfig, [...args, "-n", namespace])).stdout;

test("doctor and explain find an Ingress that leads to an app's pods, also through another Service", async () => {
  const app = await sb.app({ namespace });
  expect(await cli("doctor", "general")).toMatch(/ok +Ingress +none leads/);
  const spec = { selector: { app: app.name }, ports: [{ port: 8080 }] };
  await sb.kube.create(SERVICES, { metadata: { namespace, name: "public" }, spec });
  const backend = { service: { name: "public", port: { number: 8080 } } };
  const rules = [{ host: "old.example.com", http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }];
  await sb.kube.create(INGRESSES, { metadata: { namespace, name: "old" }, spec: { rules } });

  expect(await cli("doctor", "general")).toMatch(
    new RegExp(`warning +Ingress .*${app.name} \\(Ingress old\\)\\n +remedy: .*${ALLOW_DIRECT_ROUTES}`),
  );
  expect(await cli("explain", app.name)).toMatch(
    /Ingress: +old, straight to the app: its requests cannot wake the app/,
  );
  await app.patch({ metadata: { annotations: { [ALLOW_DIRECT_ROUTES]: "true" } } });
  expect(await cli("doctor", "general")).toMatch(/ok +Ingress/);
  expect(await cli("explain", app.name)).toMatch(/Ingress: +old, straight to the app\n/);
});

test("status, doctor and kubectl show an app that is served but kept awake", async () => {
  const app = await sb.app({ namespace });
  await sb.patch(SERVICES, namespace, app.name, { spec: { type: "NodePort" } });
  await reports(app, "DirectRoute");
  expect(await cli("status")).toMatch(new RegExp(`${app.name} .* Served +DirectRoute: Service`));
  expect(await cli("doctor", "general")).toContain(`1 not scaled as asked: ${namespace}/${app.name}`);
  expect(await sb.kubectl("get", "httpscaledobject", app.name, `--namespace=${namespace}`)).toContain(
    "DirectRoute",
  );
});

test("Helm 4 conflicts with the scaler over replicas, and the remedy that explain gives ends that", async () => {
  const app = await sb.app({ namespace, replicas: 1, spec: { ...SLEEPY, replicas: { min: 1 } } });
  const { apiVersion, kind, spec } = await sb.kube.get<any>(DEPLOYMENTS, namespace, app.name);
  await sb.kubectl("delete", "deployment", app.name, `--namespace=${namespace}`);
  const chart = sb.layout.state(app.name);
  mkdirSync(join(chart, "templates"), { recursive: true });
  writeFileSync(join(chart, "Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}");
  const deploy = (replicas: number | undefined) => {
    const manifest = { apiVersion, kind, metadata: { name: app.name }, spec: { ...spec, replicas } };
    writeFileSync(join(chart, "templates/deployment.yaml"), JSON.stringify(manifest, undefined, 2));
    return sb.helm("upgrade", "--install", app.name, chart, `--namespace=${namespace}`);
  };
  await deploy(2);
  await reaches(app, 1);
  await expect(deploy(2)).rejects.toThrow(
    'conflict with "shardgate-scaler" with subresource "scale" using apps/v1: .spec.replicas',
  );
  expect(await cli("explain", app.name)).toMatch(
    /Applied by: +helm; leave spec\.replicas out of its manifest/,
  );
  await deploy(undefined);
  expect(await app.replicas()).toBe(1);
});
