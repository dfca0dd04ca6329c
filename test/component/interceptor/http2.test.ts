import { once } from "node:events";
import { constants } from "node:http2";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import { afterEach, describe, expect, jest, test } from "@jest/globals";
import { http2App, httpApp, listen, recordingApp, tcpApp } from "./support/apps.ts";
import { http2Session, send, sendHttp2 } from "./support/clients.ts";
import { stopClock } from "./support/clock.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { proxyTo, startRig } from "./support/rig.ts";

afterEach(cleanUp);

const H2C = { appProtocol: "kubernetes.io/h2c" };
const POST = { ":method": "POST", ":authority": "app.test" };

describe("an HTTP/2 client and an HTTP/1.1 app", () => {
  test("the authority becomes Host, and cookies become one field", async () => {
    const app = await recordingApp();
    const { session } = await proxyTo(app);
    const cookie = Array.from({ length: 300 }, (_, i) => `c${i}=${"v".repeat(150)}`);
    const answer = await sendHttp2(session, "App.test", { ":path": "/a?b", ":method": "POST", cookie });
    expect(answer).toMatchObject({
      status: 200,
      body: "app",
      headers: { "x-keda-http-cold-start": "false" },
    });
    expect(app.seen).toMatchObject([
      { url: "/a?b", headers: { host: "App.test", cookie: cookie.join("; "), "content-length": "0" } },
    ]);
  });

  test("bodies beyond the flow-control window and trailers pass both ways", async () => {
    const { session } = await proxyTo(
      await httpApp(async (request, response) => {
        response.write(await text(request));
        response.addTrailers({ "x-sum": `${request.trailers["x-sum"]} back` });
        response.end();
      }),
    );
    const body = "0123456789".repeat(300_000);
    const stream = session.request(POST, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "x-sum": "7" })).end(body);
    const [[trailers], echoed] = await Promise.all([once(stream, "trailers"), text(stream)]);
    expect([trailers["x-sum"], echoed === body]).toEqual(["7 back", true]);
  });

  test("fields that HTTP/2 forbids or Node wants single do not break the answer", async () => {
    const reply =
      "HTTP/1.1 200 OK\r\nUpgrade: h2\r\nKeep-Alive: 1\r\nETag: a\r\nETag: b\r\n__proto__: x\r\nTE: trailers\r\nTE: trailers\r\n\r\nhi";
    const { session } = await proxyTo(await tcpApp((socket) => socket.end(reply)));
    expect(await sendHttp2(session, "app.test")).toMatchObject({ status: 200, body: "hi" });
    expect(await sendHttp2(session, "app.test", { ":method": "HEAD" })).toMatchObject({
      status: 200,
      body: "",
    });
  });

  test("a Host that contradicts the authority is refused", async () => {
    const app = await recordingApp();
    const { session } = await proxyTo(app);
    expect((await sendHttp2(session, "app.test", { host: "other.test" })).status).toBe(400);
    expect(app.connections).toBe(0);
  });

  test("a session that is quiet, or whose client has stopped reading, is not taken for dead", async () => {
    stopClock();
    const rig = await startRig();
    const responses: any[] = [];
    rig.app("app", [await httpApp((_, response) => responses.push(response))]);
    const socket = connect(rig.port, "127.0.0.1");
    const relay = await listen(createServer((inner) => inner.pipe(socket).pipe(inner)));
    const settings = { initialWindowSize: 1 << 30 };
    const [quiet, stalled] = [http2Session(rig.port), http2Session(relay.port, { settings })];
    stalled.on("connect", () => stalled.setLocalWindowSize(1 << 30));
    const answers = [sendHttp2(quiet, "app.test")];
    await until(() => responses.length === 1);
    answers.push(sendHttp2(stalled, "app.test"));
    await until(() => responses.length === 2);
    socket.pause();
    responses[1].end("x".repeat(16 << 20));
    // A dead session is closed within three checks of half a second. Between checks, a request lets the sockets work.
    for (let check = 0; check < 40; check++) {
      await send(rig.port, "none.test");
      jest.advanceTimersByTime(500);
    }
    socket.resume();
    responses[0].end("late");
    expect((await Promise.all(answers)).map(({ body }) => body.length)).toEqual([4, 16 << 20]);
  });

  test("a reset stream cancels its request, whose body never looks complete", async () => {
    const app = await recordingApp();
    const { session, load } = await proxyTo(app);
    const cancel = new AbortController();
    session
      .request(POST, { signal: cancel.signal, waitForTrailers: true })
      .on("error", () => {})
      .on("wantTrailers", () => {})
      .write("half");
    await until(() => app.connections === 1);
    cancel.abort();
    await until(() => app.sockets.size === 0);
    expect([app.seen, load.open]).toEqual([[], 0]);
  });

  test("an answer cut short resets the stream", async () => {
    const { session } = await proxyTo(
      await tcpApp((socket) => socket.end("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")),
    );
    await expect(sendHttp2(session, "app.test")).rejects.toMatchObject({ code: "ERR_HTTP2_STREAM_ERROR" });
  });

  test("a held upload that is reset frees its slot, and one left alone blocks no other stream", async () => {
    const rig = await proxyTo(await recordingApp());
    const { load } = rig.app("cold", []);
    const upload = rig.session.request({ ...POST, ":authority": "cold.test" }).on("error", () => {});
    upload.end(Buffer.alloc(1 << 20));
    await until(() => load.held === 1);
    expect(
      (await sendHttp2(rig.session, "app.test", { ":method": "POST" }, "x".repeat(1 << 20))).status,
    ).toBe(200);
    upload.close(constants.NGHTTP2_CANCEL);
    await until(() => load.open === 0);
  });
});

describe("an h2c app", () => {
  test("serves both kinds of client over one connection", async () => {
    const app = await http2App(async (stream, headers) => {
      stream.additionalHeaders({ ":status": 103, link: "</a>" });
      const body = await text(stream);
      stream.respond({ "set-cookie": ["a", "b"] }, { waitForTrailers: true });
      stream.on("wantTrailers", () => stream.sendTrailers({ "x-end": "1" }));
      stream.end(`${headers[":authority"]} ${headers["x-forwarded-for"]} ${body}`);
    });
    const { port, session } = await proxyTo(app, H2C);
    const expected = {
      body: "app.test 127.0.0.1 hi",
      headers: { "set-cookie": ["a", "b"] },
      trailers: { "x-end": "1" },
    };
    expect(await send(port, "app.test", { method: "POST", body: "hi" })).toMatchObject(expected);
    expect(await sendHttp2(session, "app.test", POST, "hi")).toMatchObject(expected);
    expect(app.connections).toBe(1);
  });

  test("whose answer is a head alone is not chunked for HTTP/1.1", async () => {
    const rig = await startRig();
    const app = await http2App((stream) => stream.respond({ "grpc-status": "5" }, { endStream: true }));
    rig.app("app", [app], {}, H2C);
    expect((await send(rig.port, "app.test")).headers).toMatchObject({
      "grpc-status": "5",
      "content-length": "0",
    });
  });

  test("gets more connections when its stream limit is reached", async () => {
    const streams: any[] = [];
    const app = await http2App((stream) => streams.push(stream), { settings: { maxConcurrentStreams: 2 } });
    const { session } = await proxyTo(app, H2C);
    const answers = Promise.all(Array.from({ length: 5 }, () => sendHttp2(session, "app.test")));
    await until(() => streams.length === 5);
    for (const stream of streams) stream.respond({}, { endStream: true });
    expect((await answers).map(({ status }) => status)).toEqual([200, 200, 200, 200, 200]);
    expect(app.connections).toBe(3);
  });

  test("gets a POST again after refusing its stream, but not after resetting it", async () => {
    const codes = [constants.NGHTTP2_REFUSED_STREAM, undefined, constants.NGHTTP2_INTERNAL_ERROR];
    const app = await http2App((stream) => {
      const code = codes.shift();
      if (code === undefined) stream.pipe(stream).respond();
      else stream.close(code);
    });
    const { port } = await proxyTo(app, H2C);
    expect(await send(port, "app.test", { method: "POST", body: "once" })).toMatchObject({
      status: 200,
      body: "once",
    });
    expect((await send(port, "app.test", { method: "POST", body: "once" })).status).toBe(502);
  });

  test("that dies in mid answer leaves the answer incomplete", async () => {
    const app = await http2App((stream) => stream.write("part"));
    const { session } = await proxyTo(app, H2C);
    const stream = session.request({ ":authority": "app.test" });
    await once(stream, "data");
    for (const socket of app.sockets) socket.destroy();
    await expect(text(stream)).rejects.toMatchObject({ code: "ERR_HTTP2_STREAM_ERROR" });
  });

  test("sees a cancel when the client leaves", async () => {
    let pending: any;
    const { session } = await proxyTo(await http2App((stream) => (pending = stream)), H2C);
    session.request({ ":authority": "app.test" }).on("error", () => {});
    await until(() => pending);
    session.destroy();
    await until(() => pending.closed);
    expect(pending.rstCode).toBe(constants.NGHTTP2_CANCEL);
  });

  test("that speaks only HTTP/1.1 is a 502", async () => {
    const { port } = await proxyTo(await recordingApp(), H2C);
    expect((await send(port, "app.test")).status).toBe(502);
  });
});
