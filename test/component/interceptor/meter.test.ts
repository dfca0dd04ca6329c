import { afterEach, beforeEach, describe, expect, jest, test } from "@jest/globals";
import { once } from "node:events";
import { createServer, get, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { LoadReporter } from "../../../services/interceptor/stats/load-reporter.ts";
import { LoadDecoder, type LoadMessage } from "../../../shared/protocol/load-stream.ts";

let stop: AbortController;
let meter: LoadReporter;
let server: Server;

beforeEach(async () => {
  jest.useFakeTimers({ doNotFake: ["nextTick", "setImmediate", "queueMicrotask"] });
  stop = new AbortController();
  meter = new LoadReporter(stop.signal);
  server = createServer((_request, response) => meter.serve(response)).listen(0, "127.0.0.1");
  await once(server, "listening");
});

afterEach(() => {
  stop.abort();
  server.close();
  jest.useRealTimers();
});

/** Connects, and returns a function that reads up to and including the next message of a type. */
async function connect() {
  const { port } = server.address() as AddressInfo;
  const [response] = await once(get({ host: "127.0.0.1", port, agent: false }), "response");
  const messages = (async function* () {
    const decoder = new LoadDecoder();
    for await (const chunk of response.setEncoding("utf8")) yield* decoder.decode(chunk);
  })();
  return async (type: LoadMessage["type"]) => {
    const read: LoadMessage[] = [];
    while (read.at(-1)?.type !== type) read.push((await messages.next()).value!);
    return read;
  };
}

describe("the load meter", () => {
  test("pushes a wake-up before any time has passed, and once more when a request is held", async () => {
    const readTo = await connect();
    await readTo("tick");
    meter.route("a").arrive();
    meter.route("a").arrive();
    meter.route("a").hold();
    expect(await readTo("wake")).toEqual([{ type: "wake", key: "a", held: 0 }]);
    expect(await readTo("wake")).toEqual([{ type: "wake", key: "a", held: 1 }]);
  });

  test("weighs concurrency by time, and says nothing about idle routes", async () => {
    const readTo = await connect();
    await readTo("tick");
    meter.route("idle");
    const route = meter.route("a");
    route.arrive();
    route.arrive();
    await readTo("wake");
    jest.advanceTimersByTime(250);
    route.finish();
    jest.advanceTimersByTime(1250);
    route.finish();
    jest.advanceTimersByTime(1500);
    expect(await readTo("tick")).toMatchObject([{ key: "a", arrivals: 2, busyMs: 1250, open: 1 }, {}]);
    expect(await readTo("tick")).toMatchObject([{ arrivals: 0, busyMs: 500, open: 0, idleMs: 500 }, {}]);
    expect(await readTo("tick")).toEqual([{ type: "tick" }]);
    expect(route.idleMs).toBe(1500);
  });

  test("tells a new reader what it missed", async () => {
    meter.route("never");
    meter.route("past").arrive();
    meter.route("past").finish();
    meter.route("waiting").arrive();
    meter.route("waiting").hold();
    jest.advanceTimersByTime(5000);
    expect(await (await connect())("tick")).toMatchObject([
      { type: "hello" },
      { key: "past", open: 0, idleMs: 5000 },
      { key: "waiting", open: 1, held: 1 },
      { type: "tick" },
    ]);
  });

  test("counts a removed route's requests to their end, then forgets it", async () => {
    const route = meter.route("a");
    route.arrive();
    meter.remove("a");
    jest.advanceTimersByTime(3000);
    expect(await (await connect())("tick")).toContainEqual(expect.objectContaining({ key: "a", open: 1 }));
    route.finish();
    jest.advanceTimersByTime(2000);
    expect(meter.route("a")).not.toBe(route);
  });

  test("sends its last counts before it says goodbye", async () => {
    const readTo = await connect();
    meter.route("a").arrive();
    meter.route("a").finish();
    stop.abort();
    expect(await readTo("bye")).toContainEqual(expect.objectContaining({ key: "a", arrivals: 1 }));
  });
});

test("a request that ends in the very instant of a report is still reported as ended", async () => {
  const until = await connect();
  await until("tick");
  const load = meter.route("InterceptorRoute/store/shop");
  load.arrive();
  jest.advanceTimersByTime(1000);
  expect(await until("tick")).toContainEqual(expect.objectContaining({ type: "sample", open: 1 }));
  load.finish();
  jest.advanceTimersByTime(1000);
  expect(await until("tick")).toContainEqual(expect.objectContaining({ type: "sample", open: 0 }));
});
