/** An interceptor's clients and held requests, with the default settings. */
import assert from "node:assert/strict";
import { once } from "node:events";
import type { ClientHttp2Session } from "node:http2";
import { send } from "../../../support/traffic.ts";
import { MemoryBudget } from "../../../../services/interceptor/memory/budget.ts";
import { tcpApp } from "../../interceptor/support/apps.ts";
import { http2Session, raw } from "../../interceptor/support/clients.ts";
import { cleanUp, until } from "../../interceptor/support/lifetime.ts";
import { startRig } from "../../interceptor/support/rig.ts";
import { many, trial } from "./trial.ts";

let rig = await startRig();
const status = async (host: string, headers: Record<string, string>) =>
  (await send(`http://127.0.0.1:${rig.port}`, host, { headers })).status;

await trial("Header section of a request", async () => {
  const sized = (kibibytes: number) => status("none.test", { cookie: "c".repeat(kibibytes * 1024) });
  assert.deepEqual([await sized(127), await sized(129), await sized(1024)], [404, 431, 431]);
});
await trial("Addresses in `X-Forwarded-For`", async () => {
  rig.app("static", [], { coldStart: { placeholder: { response: { statusCode: 200 } } } });
  const after = (hops: number) =>
    status("static.test", { "x-forwarded-for": many(hops, () => "10.0.0.1").join() });
  assert.deepEqual([await after(63), await after(64), await after(10_000)], [200, 508, 508]);
});

await trial("1xx responses to a request", async () => {
  const hints = "HTTP/1.1 103 Early Hints\r\n\r\n";
  for (const count of [32, 33, 100_000]) {
    rig.app("hints", [
      await tcpApp((socket) => socket.end(`${hints.repeat(count)}HTTP/1.1 204 Done\r\n\r\n`)),
    ]);
    const answers = await raw(rig.port, "GET / HTTP/1.1\r\nHost: hints.test\r\nConnection: close\r\n\r\n")
      .closed;
    assert(answers.startsWith(`${hints.repeat(32)}HTTP/1.1 204`));
  }
});

let session: ClientHttp2Session;

/** Sends a sleeping app `count` requests and one more, and gives the answer to that one. */
async function hold(qualified: string, count: number, body?: Buffer): Promise<string> {
  const app = rig.app(qualified, []);
  const upload = body && { ":method": "POST", "content-length": 2 * body.length };
  const headers = { ":authority": `${app.object.name}.test`, ...upload };
  const open = () => {
    const own = (session = http2Session(rig.port, { maxSessionMemory: 100 }));
    return () => {
      const stream = own.request(headers).on("error", () => {});
      if (body) stream.write(body);
      return stream;
    };
  };
  many(count, open());
  await until(() => app.held.size === count, 120_000);
  const [answer] = await once(open()(), "response");
  return `${answer[":status"]} ${answer["retry-after"]}`;
}

await trial("Held requests of a route object", async () => assert.equal(await hold("n0/a0", 1000), "503 5"));
await trial("Streams of an HTTP/2 connection", () =>
  assert.equal(session.remoteSettings.maxConcurrentStreams, 1000),
);
await trial("Held requests of a namespace", async () => {
  await hold("n0/b0", 1000);
  assert.equal(await hold("n0/c0", 0), "503 5");
});
await trial("Held requests in all", async () => {
  for (let i = 1; i < 5; i++) for (const name of ["a", "b"]) await hold(`n${i}/${name}${i}`, 1000);
  assert.equal(await hold("n5/a5", 0), "503 5");
});
await cleanUp();

rig = await startRig();
await trial("First bytes of held requests' bodies", async () => {
  // Each takes a stream's window of 64 KiB. A namespace has a fifth of the 2,048 that fit.
  const body = Buffer.alloc(64 * 1024);
  for (const [i, count] of [409, 409, 409, 409, 409, 3].entries())
    assert.equal(await hold(`n${i}/a${i}`, count, body), "503 5");
});
await cleanUp();

// With its own clients, a flood of the real size would pass the cap on a trial. `npm run bench -- memory` sends those.
rig = await startRig({}, { memoryLimit: 256 * 2 ** 20 });
await trial("Memory for connections and requests", async () => {
  assert.equal(new MemoryBudget(2 ** 30).limit, 384 * 2 ** 20);
  const { held, stats } = rig.app("cookies", []);
  const request = `GET / HTTP/1.1\r\nHost: cookies.test\r\nCookie: ${"c".repeat(120_000)}\r\n\r\n`;
  for (let sent = 1; stats.refusals === undefined; sent++) {
    raw(rig.port, request);
    await until(() => held.size === sent || stats.refusals);
  }
  const { used, limit } = rig.server.memory;
  assert.deepEqual([[...stats.refusals], Math.round((100 * used) / limit)], [[["memory_full", 1]], 75]);
});
await cleanUp();
