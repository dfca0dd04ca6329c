/** Irregular HTTP that real apps send or expect. */
import { once } from "node:events";
import { copyFileSync } from "node:fs";
import { constants, type ServerHttp2Stream } from "node:http2";
import { createServer as createHttpsServer } from "node:https";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";
import { Worker } from "node:worker_threads";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { spendGrpcTimeout } from "../../../services/interceptor/proxy/timeouts.ts";
import { http2App, listen, recordingApp, tcpApp } from "./support/apps.ts";
import { issue, scratchDirectory } from "./support/certificates.ts";
import { raw, send, sendHttp2 } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { END_HEADERS, END_STREAM, FRAME, frame, headerBlock, PREFACE } from "./support/http2-frames.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { proxyTo, startRig } from "./support/rig.ts";

afterEach(cleanUp);

const H2C = { appProtocol: "kubernetes.io/h2c" };

describe("an app that refuses an upload at once, and closes", () => {
  /** The app runs in a thread of its own, so that its answer and its reset come while the proxy is writing. */
  async function impatientApp(framing: string, credentials?: { cert: Buffer; key: Buffer }) {
    const source = `
      const { parentPort, workerData } = require("node:worker_threads");
      const refuse = (socket) => socket.on("error", () => {}).once("data", () =>
        socket.write("HTTP/1.1 413 Too Large\\r\\n${framing}\\r\\n\\r\\nless", () => socket.destroy()));
      const server = workerData ? require("node:tls").createServer(workerData, refuse) : require("node:net").createServer(refuse);
      server.listen(0, "127.0.0.1", () => parentPort.postMessage(server.address().port));`;
    const workerData = credentials && { cert: String(credentials.cert), key: String(credentials.key) };
    const worker = new Worker(source, { eval: true, workerData });
    onCleanup(() => worker.terminate());
    return { port: (await once(worker, "message"))[0] };
  }

  test.each([
    ["http", "Content-Length: 4"],
    ["https", "Content-Length: 4"],
    ["http", "Connection: close"],
  ])("has its answer passed on every time, over %s with %s", async (appProtocol, framing) => {
    const credentials = appProtocol === "https" ? issue(scratchDirectory(), "app.shop") : undefined;
    const values = { upstream: { tls: { insecureSkipVerify: true } } };
    const { port, session } = await proxyTo(
      await impatientApp(framing, credentials),
      { appProtocol },
      values,
    );
    const body = "x".repeat(10 << 20);
    const answers = [];
    for (let i = 0; i < 25; i++) {
      const client = raw(
        port,
        `POST / HTTP/1.1\r\nHost: app.test\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
      );
      await until(() => /less(\r\n0\r\n\r\n)?$|\.\n/.test(client.text));
      answers.push(client.text.slice(9, 12) + /less|$/.exec(client.text)![0]);
      client.socket.destroy();
    }
    const { status, body: said } = await sendHttp2(
      session,
      "app.test",
      { ":method": "POST" },
      body.slice(0, 1 << 20),
    );
    expect([...answers, status + said]).toEqual(Array(26).fill("413less"));
  });

  test("without an answer is a 502", async () => {
    const { port } = await proxyTo(await tcpApp((socket) => socket.resetAndDestroy()));
    const client = raw(
      port,
      `POST / HTTP/1.1\r\nHost: app.test\r\nContent-Length: ${10 << 20}\r\n\r\n${"x".repeat(10 << 20)}`,
    );
    await client.sees("\r\n");
    expect(client.text).toMatch(/^HTTP\/1.1 502/);
  });
});

describe("an untidy HTTP/1.1 answer whose framing is certain", () => {
  const CLEAN = "HTTP/1.1 200 OK\r\nDate: x\r\nX-A: one two\r\nContent-Length: 2\r\n";
  const GET = "GET / HTTP/1.1\r\nHost: app.test\r\nConnection: close\r\n\r\n";

  test.each([
    ["two equal lengths", `${CLEAN}content-length:2 \r\n\r\nhi`],
    ["a list of equal lengths", `${CLEAN.replace(": 2", ": 2, 2")}\r\nhi`],
    ["bare line feeds", `${CLEAN.replaceAll("\r", "")}\nhi`],
    ["a bare line feed at the end only", `${CLEAN}\nhi`],
    ["a folded field", `${CLEAN.replace("one two", "one\r\n \t two")}\r\nhi`],
    ["space before a colon", `${CLEAN.replace("X-A:", "X-A \t:")}\r\nhi`],
    ["blank lines before it", `\r\n\n${CLEAN}\r\nhi`],
  ])("%s: forwarded in clean form, wherever the reads are cut", async (_, reply) => {
    let cut = 0;
    const app = await tcpApp(async (socket) => {
      socket.setNoDelay().write(reply.slice(0, cut));
      for (let turn = 0; turn < 2; turn++) await new Promise(setImmediate);
      socket.write(reply.slice(cut));
    });
    const { port } = await proxyTo(app, {}, { coldStartHeader: false });
    for (; cut < reply.length; cut++)
      expect(await raw(port, GET).closed).toBe(`${CLEAN}Connection: close\r\n\r\nhi`);
    expect(app.connections).toBe(1);
  });

  test("spaces after a chunk's size are dropped", async () => {
    const reply = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2  \r\nhi\r\n0\r\n\r\n";
    const { port } = await proxyTo(await tcpApp((socket) => socket.write(reply)));
    expect((await send(port, "app.test")).body).toBe("hi");
  });

  test.each([600, 999])("the status %i reaches both kinds of client", async (status) => {
    const reply = `HTTP/1.1 ${status} Denied\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nContent-Length: 2\r\n\r\nno`;
    const { port, session } = await proxyTo(await tcpApp((socket) => socket.write(reply)));
    const expected = { status, body: "no", headers: { "set-cookie": ["a", "b"] } };
    expect([await send(port, "app.test"), await sendHttp2(session, "app.test")]).toMatchObject([
      expected,
      expected,
    ]);
  });
});

describe("an HTTP/2 app", () => {
  const code = (value: number) => Buffer.of(0, 0, 0, value).toString("latin1");
  const head = (stream: number, flags = 0, status = "200") =>
    frame(FRAME.headers, END_HEADERS | flags, stream, headerBlock([[":status", status]]));

  /** Calls back with each stream that a client opens. */
  function framesApp(onStream: (socket: Socket, id: number) => unknown) {
    return listen(
      createServer((socket) => {
        socket.write(frame(FRAME.settings, 0, 0), "latin1");
        let input = Buffer.alloc(0);
        let at = PREFACE.indexOf("SM") + 6;
        socket.on("data", (data: Buffer) => {
          input = Buffer.concat([input, data]);
          for (; at + 9 <= input.length; at += 9 + input.readUIntBE(at, 3)) {
            if (input[at + 3] === FRAME.headers) onStream(socket, input.readUInt32BE(at + 5));
          }
        });
      }),
    );
  }

  test("that cuts its answer short with RST_STREAM(NO_ERROR) fails it for both kinds of client", async () => {
    const app = await framesApp((socket, id) =>
      socket.write(
        head(id) + frame(FRAME.data, 0, id, "part") + frame(FRAME.reset, 0, id, code(0)),
        "latin1",
      ),
    );
    const { port, session } = await proxyTo(app, H2C);
    await expect(send(port, "app.test")).rejects.toMatchObject({ code: "ECONNRESET" });
    await expect(sendHttp2(session, "app.test")).rejects.toMatchObject({ code: "ERR_HTTP2_STREAM_ERROR" });
  });

  test.each([constants.NGHTTP2_NO_ERROR, constants.NGHTTP2_CANCEL])(
    "that answers an upload whole and then resets it with code %i has its answer passed on",
    async (reset) => {
      const app = await framesApp((socket, id) =>
        socket.write(
          head(id, 0, "413") +
            frame(FRAME.data, END_STREAM, id, "less") +
            frame(FRAME.reset, 0, id, code(reset)),
          "latin1",
        ),
      );
      const { session } = await proxyTo(app, H2C);
      const answer = await sendHttp2(session, "app.test", { ":method": "POST" }, "x".repeat(1 << 20));
      expect(answer).toMatchObject({ status: 413, body: "less" });
    },
  );

  test("that resets an upload with NO_ERROR while flow control holds it back is a 502", async () => {
    const opened: [Socket, number][] = [];
    const { session, server } = await proxyTo(
      await framesApp((socket, id) => opened.push([socket, id])),
      H2C,
    );
    const answer = sendHttp2(session, "app.test", { ":method": "POST" }, "x".repeat(1 << 20));
    await until(() => opened[0] && opened[0][0].bytesRead > 65_535);
    const [socket, id] = opened[0]!;
    socket.write(frame(FRAME.reset, 0, id, code(0)), "latin1");
    expect((await answer).status).toBe(502);
    await cleanUp();
    await until(() => server.memory.used === 0);
  });

  test("whose status is above 599 has it passed on", async () => {
    const { port } = await proxyTo(
      await framesApp((socket, id) => socket.write(head(id, END_STREAM, "999"), "latin1")),
      H2C,
    );
    expect((await send(port, "app.test")).status).toBe(999);
  });

  test.each([constants.NGHTTP2_INTERNAL_ERROR, constants.NGHTTP2_ENHANCE_YOUR_CALM])(
    "that sends GOAWAY with code %i finishes the streams that it took, and gets the others again",
    async (reason) => {
      const opened: [Socket, number][] = [];
      const app = await framesApp((socket, id) => opened.push([socket, id]));
      const { port, server } = await proxyTo(app, H2C);
      const answers = [];
      for (const method of ["POST", "GET", "POST"]) {
        answers.push(send(port, "app.test", { method }));
        await until(() => opened.length === answers.length);
      }
      const [first] = opened[0]!;
      // A server may send GOAWAY twice: first as a warning, and then with the last stream that it accepted.
      for (const last of [99, 1]) first.write(frame(FRAME.goAway, 0, 0, code(last) + code(reason)), "latin1");
      await until(() => opened.length === 5);
      for (const [socket, id] of [opened[0]!, opened[3]!, opened[4]!]) {
        socket.write(
          head(id) + frame(FRAME.data, END_STREAM, id, socket === first ? "old" : "new"),
          "latin1",
        );
      }
      expect((await Promise.all(answers)).map(({ body }) => body)).toEqual(["old", "new", "new"]);
      await until(() => first.destroyed && server.listeners.http.connections === 1);
    },
  );

  test("that limits resets, as nghttp2 does, finishes a stream beside many cancelled ones", async () => {
    const streams: ServerHttp2Stream[] = [];
    const app = await http2App((stream) => streams.push(stream), {
      streamResetBurst: 10,
      streamResetRate: 1,
    });
    const { session, load } = await proxyTo(app, H2C);
    const patient = sendHttp2(session, "app.test", { ":method": "POST" }, "once");
    await until(() => streams.length === 1);
    while (app.connections === 1) {
      const count = streams.length;
      const cancelled = session.request({ ":authority": "app.test" }).on("error", () => {});
      await until(() => streams.length > count);
      cancelled.close(constants.NGHTTP2_CANCEL);
      await until(() => load.open === 1);
    }
    streams[0]!.end("finished");
    expect(await patient).toMatchObject({ status: 200, body: "finished" });
  });

  describe("that sends a Content-Length", () => {
    const sized = (length: number, trailers: object, fields = {}) =>
      http2App((stream) => {
        stream.respond({ "content-length": length, ...fields }, { waitForTrailers: true });
        stream.on("wantTrailers", () => stream.sendTrailers({ ...trailers })).end("x".repeat(length));
      });
    const SUM = { "x-sum": "7" };

    test.each([
      ["after no body", 0, {}, {}],
      ["after a small body", 5, {}, {}],
      ["that it announced", 1 << 20, { trailer: "x-sum" }, {}],
      ["of gRPC", 1 << 20, { "content-type": "application/grpc" }, {}],
      ["that the client asked for", 1 << 20, {}, { te: "trailers" }],
    ])("and trailers %s has both kinds of client get them", async (_, length, fields, headers) => {
      const { port, session } = await proxyTo(await sized(length, SUM, fields), H2C);
      stopClock();
      for (const answer of [
        await send(port, "app.test", { headers }),
        await sendHttp2(session, "app.test"),
      ]) {
        expect([answer.body.length, answer.trailers]).toEqual([length, SUM]);
      }
    });

    test.each([5, 1 << 20])("of %i and no trailers has the length passed on", async (length) => {
      const { port } = await proxyTo(await sized(length, {}), H2C);
      expect((await send(port, "app.test")).headers["content-length"]).toBe(`${length}`);
    });

    test("and a slow body has its head passed on without waiting for the end", async () => {
      const app = await http2App((stream) => {
        stream.respond({ "content-length": 9 });
        stream.write("drip");
      });
      const client = raw((await proxyTo(app, H2C)).port, "GET / HTTP/1.1\r\nHost: app.test\r\n\r\n");
      await client.sees("drip");
      expect(client.text).toContain("content-length: 9");
    });
  });
});

test("an HTTP/1.1 app gets the trailers that an HTTP/2 client announced beside a length", async () => {
  const app = await recordingApp();
  const { session } = await proxyTo(app);
  const headers = { ":authority": "app.test", ":method": "PUT", "content-length": 2, trailer: "x-sum" };
  const stream = session.request(headers, { waitForTrailers: true });
  await text(stream.on("wantTrailers", () => stream.sendTrailers({ "x-sum": "7" })).end("hi"));
  expect(app.seen).toMatchObject([{ body: "hi", trailers: { "x-sum": "7" } }]);
});

describe("an app that asks for a client certificate", () => {
  async function setUp() {
    const directory = scratchDirectory();
    const [own, first, second] = ["app.shop", "first", "second"].map((name) =>
      issue(join(directory, name), name),
    );
    const options = { cert: own!.cert, key: own!.key, ca: [first!.cert, second!.cert], requestCert: true };
    const app = await listen(
      createHttpsServer(options, ({ socket }, response) => {
        response.setHeader("connection", "close").end((socket as TLSSocket).getPeerCertificate().subject.CN);
      }),
    );
    const proxy = (tls: object) =>
      proxyTo(app, { appProtocol: "https" }, { upstream: { tls: { caFile: own!.certFile, ...tls } } });
    return { proxy, first: first!, second: second! };
  }

  test("gets the one that is set, also once it is renewed, and is a 502 without", async () => {
    const { proxy, first, second } = await setUp();
    expect((await send((await proxy({})).port, "app.test")).status).toBe(502);
    const { port, server } = await proxy({ certFile: first.certFile, keyFile: first.keyFile });
    expect((await send(port, "app.test")).body).toBe("first");
    copyFileSync(second.certFile, first.certFile);
    await expect(server.dialer.credentials.reload()).rejects.toThrow(/certFile: .*its own, unencrypted key/);
    expect((await send(port, "app.test")).body).toBe("first");
    copyFileSync(second.keyFile, first.keyFile);
    await server.dialer.credentials.reload();
    expect((await send(port, "app.test")).body).toBe("second");
  });

  test("names the field of a file that is missing", async () => {
    const { proxy, first } = await setUp();
    await expect(proxy({ certFile: first.certFile })).rejects.toThrow("tls.keyFile: set both");
    await expect(proxy({ certFile: first.certFile, keyFile: first.certFile })).rejects.toThrow(
      "interceptor.upstream.tls.keyFile: cannot read a PEM private key",
    );
  });
});

describe("grpc-timeout", () => {
  test.each([
    ["10S", 2500, "7500000u"],
    ["100m", 99.5, "500000n"],
    ["2H", 1, "7199999m"],
    ["99999999H", 1, "99999999H"],
    ["soon", 1, "soon"],
    ["1S", 1000, false],
  ])("%s after %d ms is %s", (sent, waited, left) => {
    const fields = ["x", "grpc-timeout", "Grpc-Timeout", sent];
    expect(spendGrpcTimeout(fields, waited) && fields[3]).toBe(left);
  });

  test("reaches the app as what is left after a hold, and a call with nothing left does not", async () => {
    stopClock();
    const rig = await startRig();
    const { load } = rig.app("app", [], {}, H2C);
    const call = (timeout: string) => send(rig.port, "app.test", { headers: { "grpc-timeout": timeout } });
    const answers = Promise.all([call("10S"), call("3S")]);
    await until(() => load.held === 2);
    jest.advanceTimersByTime(4000);
    rig.pods("app", [await http2App((stream, headers) => stream.end(headers["grpc-timeout"]))]);
    expect(await answers).toMatchObject([{ body: "6000000u" }, { status: 504 }]);
    expect((await call("10S")).body).toBe("10S");
  });
});

test("with hostHeader: service, an app of either protocol gets its Service's name, and the client's beside it", async () => {
  const values = { upstream: { hostHeader: "service" } };
  const one = await recordingApp();
  await send((await proxyTo(one, {}, values)).port, "app.test");
  expect(one.seen).toMatchObject([{ headers: { host: "app.shop.svc:80", "x-forwarded-host": "app.test" } }]);
  const two = await http2App((stream, headers) =>
    stream.end(`${headers[":authority"]} ${headers["x-forwarded-host"]}`),
  );
  expect((await send((await proxyTo(two, H2C, values)).port, "app.test")).body).toBe(
    "app.shop.svc:80 app.test",
  );
});
