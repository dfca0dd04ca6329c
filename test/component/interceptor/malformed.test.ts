/** Seeded bad input from clients and from apps. FUZZ_RUNS and FUZZ_SEED search further. */
import { once } from "node:events";
import { createServer } from "node:net";
import { afterEach, beforeEach, expect, test } from "@jest/globals";
import * as fc from "fast-check";
import { http2App, httpApp, listen } from "./support/apps.ts";
import { http2Session, raw, send, sendHttp2 } from "./support/clients.ts";
import { damaged, oddity } from "./support/damage.ts";
import { END_HEADERS, END_STREAM, FRAME, frame, headerBlock, PREFACE } from "./support/http2-frames.ts";
import { cleanUp, until } from "./support/lifetime.ts";
import { type Rig, startRig } from "./support/rig.ts";

const search = {
  seed: Number(process.env.FUZZ_SEED ?? 1),
  numRuns: Number(process.env.FUZZ_RUNS ?? 250),
  endOnFailure: true,
};
const TIMEOUT = 180_000 + search.numRuns * 200;
/** The frame header, less the length, of a request without a body on stream 1. */
const FIRST_REQUEST = frame(FRAME.headers, END_HEADERS | END_STREAM, 1).slice(3);

let rig: Rig;
/** Each request that an app read, as `app host`, and each time that an app could not parse what it was sent. */
let seen: string[];

beforeEach(async () => {
  rig = await startRig();
  seen = [];
  unfinished.clear();
  for (const name of ["one", "two"]) {
    const app = await httpApp((request, response) => {
      seen.push(
        `${name} ${request.headersDistinct.host?.join()} ${request.headers["x-forwarded-for"] ? "forwarded" : "smuggled"}`,
      );
      request.resume().on("end", () => response.end(name));
    });
    app.server.on("clientError", (error: any, socket) => {
      // A request that turns bad in its body is cut off, and that is all an app may notice.
      if (
        error.code.startsWith("HPE_") &&
        error.code !== "HPE_INVALID_EOF_STATE" &&
        error.code !== "HPE_INVALID_METHOD"
      )
        seen.push(`${name} ${error.code}`);
      socket.destroy();
    });
    rig.app(name, [app]);
  }
  const three = await http2App((stream, headers) => {
    seen.push(`three ${headers[":authority"]} forwarded`);
    stream.resume().respond({ ":status": 200 }, { endStream: true });
  });
  rig.app("three", [three], {}, { appProtocol: "kubernetes.io/h2c" });
});

afterEach(cleanUp);

/** The inputs whose connection or request has not ended. Some take a second or two, so they overlap. */
const unfinished = new Set<{ bytes: string }>();

function track(bytes: string, ending: Promise<unknown>) {
  const input = { bytes };
  unfinished.add(input);
  void ending.then(() => unfinished.delete(input));
}

async function expectNothingLeft() {
  await until(() => unfinished.size === 0).catch(() => {});
  expect([...unfinished].map(({ bytes }) => JSON.stringify(bytes))).toEqual([]);
  await until(() => rig.server.router.routes.values().every(({ load }) => load.allOpen === 0));
}

/** Sends the bytes in two parts, leaves, and checks what the apps got. */
async function expectHarmless(bytes: string, split: number) {
  const client = raw(rig.port);
  await once(client.socket, "connect");
  client.write(bytes.slice(0, split % (bytes.length + 1)));
  await new Promise(setImmediate);
  client.write(bytes.slice(split % (bytes.length + 1)));
  // Another client's request gives the bad request time to reach the app, and shows that the proxy still works.
  expect((await send(rig.port, "two.test")).body).toBe("two");
  client.socket.end();
  track(bytes, client.closed);
  const misdelivered = seen.splice(0).filter((line) => !/^(\w+) \1\.test\.?(:\d*)? forwarded$/i.test(line));
  expect(misdelivered).toEqual([]);
}

const host = fc.constantFrom("one.test", "two.test", "three.test");

test(
  "malformed HTTP/1.1 leaves nothing open, and reaches no app but its host's",
  async () => {
    const inner = "GET /inner HTTP/1.1\r\nHost: two.test\r\n\r\n";
    const request = host.chain((name) =>
      fc.constantFrom(
        `GET /a?b=c HTTP/1.1\r\nHost: ${name}\r\nAccept: */*\r\n\r\n`,
        `GET http://${name}/a HTTP/1.1\r\nHost: two.test\r\n\r\n`,
        `OPTIONS * HTTP/1.1\r\nHost: ${name}\r\n\r\n`,
        `HEAD / HTTP/1.0\r\nHost: ${name}\r\nConnection: keep-alive\r\n\r\n`,
        `POST / HTTP/1.1\r\nHost: ${name}\r\nContent-Length: ${inner.length}\r\n\r\n${inner}`,
        `PUT / HTTP/1.1\r\nHost: ${name}\r\nTransfer-Encoding: chunked\r\n\r\n${inner.length.toString(16)};a=b\r\n${inner}\r\n0\r\nSum: 1\r\n\r\n`,
      ),
    );
    const pipeline = fc.array(request, { minLength: 1, maxLength: 2 }).map((requests) => requests.join(""));
    await fc.assert(fc.asyncProperty(damaged(pipeline), fc.nat(), expectHarmless), search);
    await expectNothingLeft();
    await until(() => rig.server.listeners.http.connections === 0);
    expect(await rig.metric("shardgate_refusals_total", { reason: "malformed" })).toBeGreaterThan(
      search.numRuns / 10,
    );
    expect(
      await rig.metric("interceptor_request_count_total", { code: 200, route_name: "one" }),
    ).toBeGreaterThan(search.numRuns / 50);
  },
  TIMEOUT,
);

test(
  "malformed HTTP/2 leaves nothing open, and reaches no app but its host's",
  async () => {
    const oddField = fc.tuple(
      fc.oneof(
        fc.constantFrom(
          ":authority",
          ":path",
          ":method",
          ":status",
          ":protocol",
          "host",
          "content-length",
          "transfer-encoding",
          "connection",
          "te",
          "cookie",
          "expect",
          "Upper",
          "__proto__",
          "http2-settings",
        ),
        oddity,
      ),
      fc.oneof(
        fc.constantFrom(
          "",
          "two.test",
          "4",
          "0",
          "chunked",
          "trailers",
          "CONNECT",
          "GET /x",
          "/ HTTP/1.1\r\nHost: two.test\r\n\r\nGET /",
          "/a b",
          "/\xe9",
          "x\r\nHost: two.test",
        ),
        oddity,
      ),
    );
    const oddFrame = fc
      .tuple(fc.nat(10), fc.constantFrom(0, 1, 4, 5, 8, 32, 255), fc.nat(3), fc.uint8Array({ maxLength: 9 }))
      .map(([type, flags, stream, bytes]) =>
        frame(type, flags, stream, Buffer.from(bytes).toString("latin1")),
      );
    const request = fc
      .record({
        name: host,
        replaced: fc.option(oddField, { freq: 2 }),
        added: fc.option(oddField, { freq: 2 }),
        body: fc.option(fc.constantFrom("", "body"), { freq: 2 }),
        trailer: fc.option(oddField, { freq: 2 }),
        between: fc.option(oddFrame, { freq: 2 }),
        after: fc.option(oddFrame, { freq: 2 }),
      })
      .map(({ name, replaced, added, body, trailer, between, after }) => {
        const usual = [
          [":method", body === null ? "GET" : "POST"],
          [":scheme", "http"],
          [":authority", name],
          [":path", "/"],
        ];
        const fields = [
          ...usual.map((field) => (field[0] === replaced?.[0] ? replaced! : field)),
          ...(added ? [added] : []),
        ];
        const frames = [
          frame(FRAME.headers, END_HEADERS | (body === null ? END_STREAM : 0), 1, headerBlock(fields)),
          between,
        ];
        if (body !== null) frames.push(frame(FRAME.data, trailer ? 0 : END_STREAM, 1, body));
        if (body !== null && trailer)
          frames.push(frame(FRAME.headers, END_HEADERS | END_STREAM, 1, headerBlock([trailer])));
        return PREFACE + [...frames, after].join("");
      });
    await fc.assert(
      fc.asyncProperty(fc.oneof(request, request, damaged(request)), fc.nat(), expectHarmless),
      search,
    );
    await expectNothingLeft();
    await until(() => rig.server.listeners.http.connections === 0);
    expect(
      await rig.metric("interceptor_request_count_total", { code: 200, route_name: "one" }),
    ).toBeGreaterThan(search.numRuns / 100);
  },
  TIMEOUT,
);

/** Has apps give these answers to both kinds of client. Node's are strict, and so notice anything invalid. */
async function expectValidAnswers(answers: fc.Arbitrary<string>, protocol: "http" | "h2c") {
  const session = http2Session(rig.port);
  const outcomes = new Map<unknown, string>();
  let apps = 0;
  const property = fc.asyncProperty(
    answers,
    fc.constantFrom("GET", "GET", "HEAD"),
    fc.boolean(),
    async (bytes, method, http2) => {
      const asked = Promise.withResolvers<void>();
      const server = createServer((socket) => {
        if (protocol === "h2c") socket.write(frame(FRAME.settings, 0, 0), "latin1");
        let received = "";
        socket.on("data", (data) => {
          received += data.toString("latin1");
          if (!socket.writable || (protocol === "h2c" && !received.includes(FIRST_REQUEST))) return;
          socket.end(bytes, "latin1");
          asked.resolve();
        });
      });
      const name = `bad${apps++}`;
      rig.app(name, [await listen(server)], {}, { appProtocol: protocol });
      const ask = async () => {
        if (http2) {
          const stream = session
            .request({ ":authority": `${name}.test`, ":method": method })
            .on("error", () => {});
          await new Promise((resolve) => stream.resume().on("close", resolve));
        } else {
          outcomes.set(
            await send(rig.port, `${name}.test`, { method }).then(
              ({ status }) => status,
              ({ code }) => code,
            ),
            bytes,
          );
        }
        server.close();
      };
      track(bytes, ask());
      await asked.promise;
      // A gateway's connection carries many tenants' requests, and no app's answer may break it.
      expect((await sendHttp2(session, "one.test")).body).toBe("one");
    },
  );
  await fc.assert(property, { ...search, plugins: [fc.timeout(60_000)] });
  await expectNothingLeft();
  expect(
    [...outcomes].filter(([outcome]) => typeof outcome !== "number" && outcome !== "ECONNRESET"),
  ).toEqual([]);
  expect([outcomes.has(200), outcomes.has(502)]).toEqual([true, true]);
}

test(
  "whatever an HTTP/1.1 app answers, its client gets a valid answer or an error",
  async () => {
    const valid = fc.constantFrom(
      "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nSet-Cookie: a=b\r\nContent-Length: 4\r\n\r\nbody",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\nSum: 1\r\n\r\n",
      "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 No Content\r\nETag: 1\r\n\r\n",
      "HTTP/1.1 205 Reset Content\r\nContent-Length: 4\r\n\r\nbody",
      "HTTP/1.0 404 Not Found\r\nServer: old\r\n\r\nbody",
    );
    await expectValidAnswers(damaged(valid), "http");
  },
  TIMEOUT,
);

test(
  "whatever an HTTP/2 app answers, its client gets a valid answer or an error",
  async () => {
    const field = fc.tuple(
      fc.oneof(
        fc.constantFrom(
          ":status",
          "content-length",
          "transfer-encoding",
          "connection",
          "te",
          "set-cookie",
          "date",
        ),
        oddity,
      ),
      fc.oneof(fc.constantFrom("", "4", "5", "200", "chunked", "x\r\nSet-Cookie: a"), oddity),
    );
    const response = fc
      .tuple(
        fc.array(fc.constantFrom("200", "200", "100", "101", "103", "204", "205", "304", "099", "999"), {
          minLength: 1,
          maxLength: 2,
        }),
        fc.array(field, { maxLength: 1 }),
        fc.array(field, { maxLength: 1 }),
      )
      .map(([statuses, fields, trailers]) =>
        [
          ...statuses.map((status) =>
            frame(FRAME.headers, END_HEADERS, 1, headerBlock([[":status", status], ...fields])),
          ),
          frame(FRAME.data, 0, 1, "body"),
          frame(FRAME.headers, END_HEADERS | END_STREAM, 1, headerBlock(trailers)),
        ].join(""),
      );
    await expectValidAnswers(fc.oneof(response, damaged(response)), "h2c");
  },
  TIMEOUT,
);
