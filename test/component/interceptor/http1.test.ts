import { once } from "node:events";
import { Agent } from "node:http";
import { text } from "node:stream/consumers";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { httpApp, recordingApp, tcpApp } from "./support/apps.ts";
import { open, raw, send } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { type Pod, startRig } from "./support/rig.ts";

afterEach(cleanUp);

async function proxyTo(pod: Pod, values = {}) {
  const rig = await startRig(values);
  return { ...rig, load: rig.app("app", [pod]).load };
}

const lines = (...parts: string[]) => `${parts.join("\r\n")}\r\n\r\n`;
const GET = lines("GET / HTTP/1.1", "Host: app.test", "Connection: close");
const OFFER = ["Host: app.test", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA"];

describe("transparency", () => {
  test("the app gets the client's bytes, less hop-by-hop fields and plus X-Forwarded", async () => {
    let received = "";
    const app = await tcpApp((socket, bytes) => {
      received += bytes;
      socket.write(lines("HTTP/1.1 204 No Content"));
    });
    const { port } = await proxyTo(app);
    const endToEnd = [
      "hOsT: App.Test.:8080",
      "X-b: 1",
      "x-A: caf\xe9",
      "X-b: 2",
      "Empty: ",
      "Cookie: a",
      "Cookie: b",
    ];
    const hops = [
      "Connection: close, X-Hop, Host",
      "X-Hop: 1",
      "Keep-Alive: 5",
      "Proxy-Authorization: x",
      "TE: gzip",
    ];
    const start = "QUERY //a/../%2f%7E;x?q=%zz&&{|} HTTP/1.1";
    await raw(
      port,
      lines(start, ...hops, "X-Forwarded-For: 10.0.0.1", ...endToEnd, "X-Forwarded-For: 10.0.0.2"),
    ).closed;
    expect(received).toBe(
      lines(
        start,
        ...endToEnd,
        "X-Forwarded-For: 10.0.0.1, 10.0.0.2, 127.0.0.1",
        "X-Forwarded-Host: App.Test.:8080",
        "X-Forwarded-Proto: http",
      ),
    );
  });

  test("the client gets the app's bytes", async () => {
    const head = [
      "HTTP/1.1 299 Quite Fine",
      "set-Cookie: a=\xfc",
      "Date: x",
      "Set-Cookie: b",
      "Content-Length: 2",
    ];
    const reply = `${lines(...head, "Connection: X-Hop", "X-Hop: 1", "X-Keda-Http-Cold-Start: true")}\xff\x00`;
    const { port } = await proxyTo(await tcpApp((socket) => socket.write(reply, "latin1")));
    expect(await raw(port, GET).closed).toBe(
      `${lines(...head, "X-KEDA-HTTP-Cold-Start: false", "Connection: close")}\xff\x00`,
    );
  });

  test("a gateway's X-Forwarded-Host and -Proto are kept, and an absolute target decides the host", async () => {
    const app = await recordingApp();
    const { port } = await proxyTo(app);
    const forwarded = ["X-Forwarded-Host: shop.example", "X-Forwarded-Proto: https"];
    await raw(port, lines("GET http://app.test?q HTTP/1.1", "Host: other.test", ...forwarded)).sees("200 OK");
    expect(app.seen).toMatchObject([
      {
        url: "/?q",
        headers: { host: "app.test", "x-forwarded-host": "shop.example", "x-forwarded-proto": "https" },
      },
    ]);
  });

  test("chunks and trailers pass both ways", async () => {
    const { port } = await proxyTo(
      await httpApp(async (request, response) => {
        response.write(await text(request));
        response.addTrailers({ "x-sum": `${request.trailers["x-sum"]} back` });
        response.end();
      }),
    );
    const request = open(port, "app.test", { method: "POST" });
    request.write("one ");
    request.addTrailers({ "x-sum": "7" });
    const [response] = await once(request.end("two"), "response");
    expect(await text(response)).toBe("one two");
    expect(response.trailers).toEqual({ "x-sum": "7 back" });
  });

  test("HEAD, 204 and 304 have no body, and both connections go on", async () => {
    const app = await httpApp((request, response) =>
      response.writeHead(Number(request.url!.slice(1)), { "content-length": 5 }).end("hello"),
    );
    const rig = await proxyTo(app);
    const agent = new Agent({ keepAlive: true });
    const answers = [];
    for (const [method, path] of [
      ["HEAD", "/200"],
      ["GET", "/204"],
      ["GET", "/304"],
      ["GET", "/200"],
    ]) {
      const { headers, body } = await send(rig.port, "app.test", { method, path, agent });
      answers.push(`${headers["content-length"]}:${body}`);
    }
    expect(answers).toEqual(["5:", "5:", "5:", "5:hello"]);
    expect([app.connections, rig.server.listeners.http.connections]).toEqual([1, 1]);
  });

  test("a response that ends with the connection is chunked for HTTP/1.1 and not for HTTP/1.0", async () => {
    const { port } = await proxyTo(
      await tcpApp((socket) => socket.end(`${lines("HTTP/1.0 200 OK")}all of it`)),
    );
    expect(await send(port, "app.test")).toMatchObject({
      body: "all of it",
      headers: { "transfer-encoding": "chunked", date: expect.any(String) },
    });
    expect(await raw(port, lines("GET / HTTP/1.0", "Host: app.test")).closed).toMatch(
      /close\r\n\r\nall of it$/,
    );
  });

  test("pipelined requests are answered in order", async () => {
    const { port } = await proxyTo(await httpApp((request, response) => response.end(`<${request.url}>`)));
    const requests = Array.from({ length: 3000 }, (_, i) =>
      lines(`GET /${i} HTTP/1.1`, `Host: ${i % 1000 ? "none" : "app"}.test`),
    );
    const answers = await raw(port, requests.join("") + GET).closed;
    expect(answers.match(/<.*?>/g)).toEqual(["</0>", "</1000>", "</2000>", "</>"]);
    expect(answers.match(/HTTP\/1.1 404/g)).toHaveLength(2997);
  });

  test("an offer to upgrade to h2c is ignored, and the connection goes on", async () => {
    const app = await recordingApp();
    const { port } = await proxyTo(app);
    await raw(
      port,
      `${lines("POST /a HTTP/1.1", ...OFFER, "Content-Length: 2")}hi${lines("GET /b HTTP/1.1", ...OFFER)}${GET}`,
    ).closed;
    expect(app.seen.map(({ url, body, headers }) => [url, body, headers.upgrade])).toEqual([
      ["/a", "hi", undefined],
      ["/b", "", undefined],
      ["/", "", undefined],
    ]);
  });

  test("a bad request after an ignored offer to upgrade gets 400", async () => {
    const { port } = await proxyTo(await recordingApp());
    const client = raw(port, lines("GET / HTTP/1.1", ...OFFER));
    await client.sees("app");
    client.write(lines("BAN / HTTP/1.1"));
    expect((await client.closed).match(/HTTP\/1.1 \d+/g)).toEqual(["HTTP/1.1 200", "HTTP/1.1 400"]);
  });

  test("a bad chunk in the body of such an offer gets 400, and counts once", async () => {
    const app = await recordingApp();
    const rig = await proxyTo(app);
    const client = raw(
      rig.port,
      `${lines("POST / HTTP/1.1", ...OFFER, "Transfer-Encoding: chunked")}1\r\na\r\n`,
    );
    await until(() => app.connections === 1);
    client.write("z");
    expect(await client.closed).toMatch(/^HTTP\/1.1 400/);
    expect(await rig.metric("interceptor_request_count_total")).toBe(1);
    expect(await rig.metric("shardgate_refusals_total", { reason: "malformed", route_name: "app" })).toBe(1);
  });
});

describe("streaming", () => {
  test("the head and each server-sent event arrive before the app writes more", async () => {
    let events: any;
    const { port, load } = await proxyTo(
      await httpApp((_, response) =>
        (events = response.writeHead(200, { "content-type": "text/event-stream" })).flushHeaders(),
      ),
    );
    const client = raw(port, GET);
    await client.sees("text/event-stream");
    for (const event of ["data: 1\n\n", "data: 2\n\n"]) {
      events.write(event);
      await client.sees(event);
    }
    expect(load.open).toBe(1);
    client.socket.destroy();
    await once(events, "close");
    expect(load.open).toBe(0);
  });

  test("a body larger than all buffers goes up and comes back at once", async () => {
    const { port } = await proxyTo(await httpApp((request, response) => request.pipe(response)));
    const body = "0123456789abcde\n".repeat(1 << 20);
    expect((await send(port, "app.test", { method: "PUT", body })).body === body).toBe(true);
  });

  test("the app decides on Expect: 100-continue, and its early hints pass", async () => {
    const app = await httpApp(() => {});
    app.server.on("checkContinue", (request, response) => {
      if (request.url === "/no") return void response.writeHead(413).end();
      response.writeEarlyHints({ link: "</a.css>; rel=preload" });
      response.writeContinue();
      request.pipe(response);
    });
    const { port } = await proxyTo(app);
    const asking = (path: string) =>
      raw(port, lines(`PUT ${path} HTTP/1.1`, "Host: app.test", "Content-Length: 4", "Expect: 100-continue"));
    const client = asking("/yes");
    await client.sees("100 Continue");
    client.write("ping");
    await client.sees("ping");
    expect(client.text.match(/HTTP\/1.1 \d+/g)).toEqual(["HTTP/1.1 103", "HTTP/1.1 100", "HTTP/1.1 200"]);
    expect(await asking("/no").closed).toMatch(/^HTTP\/1.1 413.*Connection: close/s);
  });

  test("the rest of a body that the app did not wait for is never taken for a request", async () => {
    const urls: unknown[] = [];
    const { port } = await proxyTo(
      await httpApp((request, response) => urls.push(request.url) && response.end("early")),
    );
    const body = lines("GET /smuggled HTTP/1.1", "Host: app.test");
    const client = raw(
      port,
      lines("POST /post HTTP/1.1", "Host: app.test", `Content-Length: ${body.length}`),
    );
    await client.sees("early");
    client.write(body + GET);
    await client.closed;
    expect(urls).toEqual(["/post", "/"]);
  });

  test("a client that leaves cancels the request, which is not counted as the app's failure", async () => {
    let pending: any;
    const rig = await proxyTo(await httpApp((_, response) => (pending = response)));
    const client = raw(rig.port, GET);
    await until(() => pending);
    client.socket.destroy();
    await once(pending, "close");
    expect(await rig.metric("interceptor_request_count_total", { code: 499 })).toBe(1);
    expect(await rig.metric("shardgate_refusals_total")).toBe(0);
  });
});

describe("malformed requests", () => {
  const post = (...fields: string[]) => `${lines("POST / HTTP/1.1", "Host: app.test", ...fields)}0\r\n\r\n`;
  test.each([
    ["both lengths", post("Content-Length: 5", "Transfer-Encoding: chunked"), 400],
    ["two Content-Lengths", post("Content-Length: 5", "Content-Length: 0"), 400],
    ["a signed length", post("Content-Length: +5"), 400],
    ["a length beyond 2^53", post("Content-Length: 9007199254740993"), 400],
    ["an empty Transfer-Encoding", post("Transfer-Encoding: ", "Content-Length: 5"), 400],
    ["chunked not last", post("Transfer-Encoding: chunked, gzip"), 400],
    ["another coding", post("Transfer-Encoding: gzip, chunked"), 501],
    ["space before the colon", post("Transfer-Encoding : chunked"), 400],
    ["a folded field", post("X: a", " Transfer-Encoding: chunked"), 400],
    ["a bare line feed", post("X: a\nTransfer-Encoding: chunked"), 400],
    ["a NUL", post("X: a\0"), 400],
    [
      "a bad chunk size",
      `${lines("POST / HTTP/1.1", "Host: app.test", "Transfer-Encoding: chunked")}0x1\r\na\r\n`,
      400,
    ],
    ["chunks in HTTP/1.0", post("Transfer-Encoding: chunked").replace("1.1", "1.0"), 400],
    ["two Hosts", post("Host: other.test"), 400],
    ["no Host", lines("GET / HTTP/1.1"), 400],
    ["a Host with a user", lines("GET / HTTP/1.1", "Host: x@app.test"), 400],
    ["a target of another scheme", lines("GET ftp://app.test/ HTTP/1.1", "Host: app.test"), 400],
    ["CONNECT", lines("CONNECT app.test:80 HTTP/1.1", "Host: app.test"), 501],
    ["HTTP/0.9", lines("GET /"), 505],
    ["a header section over the limit", post(`Cookie: ${"x".repeat(129 * 1024)}`), 431],
  ])("%s: refused, and nothing after it is read", async (_, request, status) => {
    const app = await recordingApp();
    const rig = await proxyTo(app);
    expect((await raw(rig.port, request + GET).closed).match(/^HTTP\/1.1 \d+/gm)).toEqual([
      `HTTP/1.1 ${status}`,
    ]);
    expect(app.connections).toBe(0);
    expect(await rig.metric("shardgate_refusals_total", { reason: "malformed" })).toBe(1);
  });

  test("a body that turns bad on its way never looks complete to the app", async () => {
    const app = await recordingApp();
    const { port } = await proxyTo(app);
    const client = raw(
      port,
      `${lines("POST / HTTP/1.1", "Host: app.test", "Transfer-Encoding: chunked")}1\r\na\r\n`,
    );
    await until(() => app.connections === 1);
    client.write("zz\r\n");
    expect(await client.closed).toMatch(/^HTTP\/1.1 400/);
    await until(() => app.sockets.size === 0);
    expect(app.seen).toEqual([]);
  });
});

describe("malformed responses", () => {
  test.each([
    ["not HTTP", "hello\r\n"],
    [
      "both lengths",
      `${lines("HTTP/1.1 200 OK", "Content-Length: 5", "Transfer-Encoding: chunked")}0\r\n\r\n`,
    ],
    ["another coding", `${lines("HTTP/1.1 200 OK", "Transfer-Encoding: gzip, chunked")}0\r\n\r\n`],
    ["two lengths that differ", `${lines("HTTP/1.1 200 OK", "Content-Length: 1", "Content-Length: 2")}ab`],
    ["a list of lengths that differ", `${lines("HTTP/1.1 200 OK", "Content-Length: 1, 2")}ab`],
    ["a folded length", `${lines("HTTP/1.1 200 OK", "Content-Length: 1", " 0")}0123456789`],
    ["a fold before any field", lines("HTTP/1.1 200 OK", " Content-Length: 0")],
    ["a bare carriage return", lines("HTTP/1.1 200 OK", "X: a\rContent-Length: 0")],
    ["a NUL", lines("HTTP/1.1 200 OK", "X: \0")],
    ["a line that is no field", lines("HTTP/1.1 200 OK", "oops")],
    [
      "a bare line feed after a chunk's size",
      `${lines("HTTP/1.1 200 OK", "Transfer-Encoding: chunked")}0\n\n`,
    ],
    ["a header section over the limit", lines("HTTP/1.1 200 OK", `X: ${"x".repeat(129 * 1024)}`)],
    ["a status of 1000", lines("HTTP/1.1 1000 High")],
    ["a status of 099", lines("HTTP/1.1 099 Low")],
    ["a switch of protocols unasked", lines("HTTP/1.1 101 Go", "Connection: Upgrade", "Upgrade: websocket")],
    ["half a head", "HTTP/1.1 200 OK\r\nX: "],
    ["nothing", ""],
  ])("%s: 502", async (_, reply) => {
    const { port } = await proxyTo(await tcpApp((socket) => socket.end(reply)));
    expect((await send(port, "app.test")).status).toBe(502);
  });

  test.each(["Content-Length: 99", "Transfer-Encoding: chunked"])(
    "one cut short (%s) is cut short for the client",
    async (framing) => {
      const { port } = await proxyTo(
        await tcpApp((socket) => socket.end(`${lines("HTTP/1.1 200 OK", framing)}1\r\na\r\n`)),
      );
      await expect(send(port, "app.test")).rejects.toMatchObject({ code: "ECONNRESET" });
    },
  );

  test.each([4, -3, Infinity])(
    "a second response to one request, up to byte %d, reaches no other client",
    async (end) => {
      const reply = (body: string) => lines("HTTP/1.1 200 OK", `Content-Length: ${body.length}`) + body;
      const app = await tcpApp((socket) => socket.write(reply("yours") + reply("planted").slice(0, end)));
      const { port } = await proxyTo(app);
      expect([(await send(port, "app.test")).body, (await send(port, "app.test")).body]).toEqual([
        "yours",
        "yours",
      ]);
      expect(app.connections).toBe(2);
    },
  );
});

describe("limits", () => {
  test("100 KiB of cookies and 500 fields pass both ways", async () => {
    const headers = Object.fromEntries(Array.from({ length: 500 }, (_, i) => [`x-${i}`, `${i}`]));
    headers.cookie = "c".repeat(100 * 1024);
    const { port } = await proxyTo(
      await httpApp((request, response) => response.writeHead(200, request.headers).end()),
    );
    expect((await send(port, "app.test", { headers })).headers).toMatchObject(headers);
  });

  test("slow heads and idle connections are closed, and a slow answer is not", async () => {
    stopClock();
    let pending: any;
    const app = await httpApp((request, response) =>
      request.url === "/slow" ? (pending = response) : response.end(),
    );
    const { port } = await proxyTo(app, { clients: { headerTimeout: "1s", idleTimeout: "1s" } });
    const slowAnswer = send(port, "app.test", { path: "/slow" });
    await until(() => pending);
    const dripping = raw(port, "GET / HTTP/1.1\r\nX: ");
    const [silent, idle] = [raw(port), raw(port, lines("GET / HTTP/1.1", "Host: app.test"))];
    const clients = [dripping, silent, idle];
    await idle.sees("200");
    await until(() => {
      dripping.write("x");
      jest.advanceTimersByTime(50);
      return clients.every(({ socket }) => socket.closed);
    });
    expect(clients.map((client) => client.text.slice(9, 12))).toEqual(["408", "", "200"]);
    pending.end("late");
    expect((await slowAnswer).body).toBe("late");
  });
});
