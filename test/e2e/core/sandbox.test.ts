import { once } from "node:events";
import { expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import { METRICS_PORT } from "../../../shared/service/run-service.ts";
import { useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();

async function runningApp() {
  const namespace = await sb.namespace("sandbox", {});
  const app = await sb.app({ namespace, replicas: 1, wait: false });
  const address = await sb.forward(`${app.name}.${namespace}.svc:8080`);
  const request = (options = {}) => app.request({ via: `http://${address}`, ...options });
  await waitFor(request);
  return { app, address, request };
}

test("the echo app answers HTTP and WebSocket through its Service", async () => {
  const { app, address, request } = await runningApp();
  const [pod] = await app.pods();

  const { status, json } = await request({ method: "POST", path: "/a?status=201", body: "12345" });
  expect(status).toBe(201);
  expect(json).toMatchObject({
    app: app.name,
    pod: pod!.name,
    method: "POST",
    url: "/a?status=201",
    bodyBytes: 5,
  });

  const socket = new WebSocket(`ws://${address}`);
  await once(socket, "open");
  socket.send("hello");
  expect(String((await once(socket, "message"))[0])).toBe("hello");
  socket.terminate();
});

test("a killed container is restarted, and a stopped one stays down", async () => {
  const { app, request } = await runningApp();
  const [pod] = await app.pods();

  await pod!.signal("SIGKILL");
  await waitFor(async () => (await app.pods())[0]?.object.status?.containerStatuses?.[0]?.restartCount === 1);
  await waitFor(request);

  await pod!.stop();
  await expect(request()).rejects.toThrow();
  await pod!.start();
  expect((await waitFor(request)).status).toBe(200);
});

test("kubectl logs shows a pod's output", async () => {
  const redis = await sb.redis();
  expect(await sb.kubectl("logs", redis.name, `--namespace=${redis.namespace}`)).toBe(redis.logText());
  expect(await sb.kubectl("logs", redis.name, `--namespace=${redis.namespace}`, "--tail=1")).toMatch(
    /^.+\n$/,
  );
});

test("programs inside reach Services by name, and have no route out", async () => {
  expect(await waitFor(() => sb.exec("redis-cli", ["-h", "shardgate-redis.shardgate-system", "ping"]))).toBe(
    "PONG\n",
  );
  expect(await sb.exec("node", ["-p", 'fs.readFileSync("/proc/net/route", "utf8")'])).not.toMatch(
    /^\S+\t0{8}\t/m,
  );
});

test("a command can run in a pod's network, where the ports of the shards' Services are free", async () => {
  const { app } = await runningApp();
  const [pod] = await app.pods();
  const listen = `net.createServer().listen(${METRICS_PORT}, function () {
    console.log(os.networkInterfaces().eth0[0].address);
    this.close();
  })`;
  expect(await sb.exec("--pod", [`${pod!.namespace}/${pod!.name}`, "node", "-e", listen])).toBe(
    `${pod!.ip}\n`,
  );
  await expect(sb.exec("--pod", ["no/such", "true"])).rejects.toThrow("no pod no/such is running");
});
