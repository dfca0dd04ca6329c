import { afterEach, expect, jest, test } from "@jest/globals";
import { closedPort, httpApp, recordingApp, tcpApp } from "./support/apps.ts";
import { raw, send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { type Pod, type Rig, routeObject, startRig } from "./support/rig.ts";

afterEach(cleanUp);

const [REAL, SHADOW] = [routeObject("real"), routeObject("shadow")];
const POST = { method: "POST", path: "/order?id=1", body: "payload" };

/** Puts real.test under a split with one backend and one mirror, of which this shard may have either. */
function split(rig: Rig, peers: string[] = []) {
  const plan = {
    key: "split",
    backends: [{ key: REAL.key, weight: 1, owned: true }],
    mirrors: [{ key: SHADOW.key, percent: 100, copiedHere: true }],
    peers: peers.map((host) => ({ host, percent: 100 })),
  };
  rig.server.router.assign(REAL.matches[0]!, plan, 0);
}

async function mirroredTo(pods: Pod[], values = {}) {
  const rig = await startRig(values);
  const real = await recordingApp("real");
  rig.app("real", [real]);
  const { load } = rig.app("shadow", pods);
  split(rig);
  return { ...rig, real, load, copies: rig.server.mirroring.copies };
}

test("a copy is the request as the backend got it, and wakes a sleeping mirror", async () => {
  const rig = await mirroredTo([]);
  const client = raw(
    rig.port,
    "POST /a?b HTTP/1.1\r\nHost: real.test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nSum: 1\r\n\r\n",
  );
  await client.sees("real");
  await until(() => rig.load.held === 1);
  const shadow = await recordingApp();
  rig.pods("shadow", [shadow]);
  await until(() => rig.copies.delivered === 1);
  expect(shadow.seen).toEqual(rig.real.seen);
  expect(shadow.seen[0]).toMatchObject({ url: "/a?b", body: "hi", trailers: { sum: "1" } });
});

test.each([
  ["asleep", async () => []],
  ["slow", async () => [await httpApp(() => {})]],
  ["refusing connections", async () => [await closedPort()]],
  ["crashing", async () => [await tcpApp((socket) => socket.resetAndDestroy())]],
  ["failing", async () => [await httpApp((_, response) => response.writeHead(500).end())]],
])("a mirror that is %s changes no real answer, and every copy ends", async (_, pods) => {
  stopClock();
  const rig = await mirroredTo(await pods(), { mirroring: { maxPerMirror: 3, timeout: "300ms" } });
  const answers = await Promise.all(Array.from({ length: 20 }, () => send(rig.port, "real.test", POST)));
  expect(new Set(answers.map(({ status, body }) => `${status} ${body}`))).toEqual(new Set(["200 real"]));
  await until(() => {
    jest.advanceTimersByTime(50);
    return rig.copies.failed + rig.copies.dropped === 20;
  });
  expect([rig.load.open, rig.copies.delivered]).toEqual([0, 0]);
});

test("copies are dropped beyond their number, their size and their memory, and room comes back", async () => {
  const rig = await mirroredTo([], {
    mirroring: { maxPerMirror: 3, maxBodyBytes: 100_000, maxTotalBytes: 200_000 },
    holding: { maxTotal: 1 },
  });
  const post = async (bytes: number, outcome: number[]) => {
    expect((await send(rig.port, "real.test", { method: "POST", body: "x".repeat(bytes) })).body).toBe(
      "real",
    );
    await until(() => rig.load.held === outcome[0] && rig.copies.dropped === outcome[1]);
  };
  await post(100_001, [0, 1]);
  await post(100_000, [1, 1]);
  await post(100_000, [1, 2]);
  await post(1, [2, 2]);
  await post(1, [3, 2]);
  await post(1, [3, 3]);

  // The copies have used none of the room for real requests.
  const cold = rig.app("cold", []);
  raw(rig.port, "GET / HTTP/1.1\r\nHost: cold.test\r\n\r\n");
  await until(() => cold.load.held === 1);

  rig.pods("shadow", [await recordingApp()]);
  await until(() => rig.copies.delivered === 3);
  await post(100_000, [0, 3]);
  await until(
    async () => (await rig.metric("shardgate_mirror_copies_total", { outcome: "delivered" })) === 4,
  );
});

test("a request whose client leaves in mid body is not copied", async () => {
  const rig = await mirroredTo([await recordingApp()]);
  const client = raw(rig.port, "POST / HTTP/1.1\r\nHost: real.test\r\nContent-Length: 9\r\n\r\nhalf");
  await until(() => rig.real.connections === 1);
  client.socket.destroy();
  await until(() => rig.copies.dropped === 1);
  expect(rig.load.used).toBe(false);
});

async function mirrorShard() {
  const rig = await startRig();
  const shadow = await recordingApp();
  rig.app("shadow", [shadow]);
  split(rig);
  return { ...rig, shadow };
}

test("a mirror in another shard gets its copy through that shard's mirror port", async () => {
  const far = await mirrorShard();
  const near = await startRig({}, { mirrorPort: far.mirrorPort });
  near.app("real", [await recordingApp("real")]);
  split(near, ["127.0.0.1"]);
  expect((await send(near.port, "real.test", POST)).body).toBe("real");
  await until(() => far.shadow.seen.length === 1);
  expect(far.shadow.seen[0]).toMatchObject({
    method: "POST",
    url: POST.path,
    body: POST.body,
    headers: { host: "real.test" },
  });

  await far.server.drain(AbortSignal.abort());
  expect((await send(near.port, "real.test", POST)).body).toBe("real");
  await until(() => near.server.mirroring.copies.failed === 1);
});

test.each(["real.test", "real.test-shadow", "real.test-shadow:80"])(
  "a gateway's copy for %s reaches the mirror under the real host",
  async (host) => {
    const { mirrorPort, shadow } = await mirrorShard();
    expect((await send(mirrorPort, host, POST)).status).toBe(202);
    await until(() => shadow.seen.length === 1);
    expect(shadow.seen[0]).toMatchObject({ body: POST.body, headers: { host: host.replace("-shadow", "") } });
  },
);

test("the mirror port reaches neither a backend nor a route outside a split", async () => {
  const rig = await mirroredTo([await recordingApp()]);
  expect((await send(rig.mirrorPort, "shadow.test")).status).toBe(404);
  expect((await send(rig.mirrorPort, "real.test")).status).toBe(202);
  await until(() => rig.copies.delivered === 1);
  expect(rig.real.seen).toEqual([]);
});
