import { once } from "node:events";
import { connect as connectHttp2 } from "node:http2";
import { connect } from "node:net";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { afterEach, expect, test } from "@jest/globals";
import { superviseSession } from "../../../services/interceptor/http/http2-watchdog.ts";
import { tcpApp } from "./support/apps.ts";
import { END_HEADERS, FRAME, frame, headerBlock } from "./support/http2-frames.ts";
import { cleanUp } from "./support/lifetime.ts";

afterEach(cleanUp);

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

test("a session that dies in a header section is closed, and garbage collection then aborts nothing", async () => {
  const invalid = headerBlock([
    [":status", "200"],
    ["valid", "field"],
    ["content-length", "many"],
  ]);
  const app = await tcpApp((socket) =>
    socket.write(frame(FRAME.settings, 0, 0) + frame(FRAME.headers, END_HEADERS, 1, invalid), "latin1"),
  );
  const socket = connect(app.port, app.host);
  await once(socket, "connect");
  const session = connectHttp2("http://app", { createConnection: () => socket }).on("error", () => {});
  superviseSession(session, socket);
  const stream = session
    .request()
    .on("error", () => {})
    .resume();
  await new Promise((resolve) => session.on("close", resolve));
  collectGarbage();
  await setImmediate();
  expect([stream.destroyed, socket.destroyed]).toEqual([true, true]);
});
