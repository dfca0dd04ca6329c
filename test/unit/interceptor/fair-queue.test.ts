import { setImmediate as nextIteration } from "node:timers/promises";
import { expect, jest, test } from "@jest/globals";
import { FairQueue, type QueuedStart } from "../../../services/interceptor/proxy/fair-queue.ts";

function queueOf() {
  jest.useFakeTimers({ doNotFake: ["setImmediate"] });
  const queue = new FairQueue();
  const started: string[] = [];
  const queued = new Map<string, QueuedStart>();
  const counts: Record<string, number> = {};
  /** The requests of namespace `a` are named a0, a1 and so on. */
  const arrive = (namespace: string, count = 1) => {
    for (let i = 0; i < count; i++) {
      const name = namespace + (counts[namespace] = (counts[namespace] ?? -1) + 1);
      const start = () => void started.push(name);
      if (queue.tryStart(namespace, performance.now())) start();
      else queued.set(name, queue.enqueue(namespace, start));
    }
  };
  return { arrive, queued, newlyStarted: () => started.splice(0) };
}

test("a namespace that has the interceptor to itself never waits", () => {
  const { arrive, newlyStarted } = queueOf();
  arrive("a", 100);
  expect(newlyStarted()).toHaveLength(100);
});

test("a flood starts two requests in each iteration, in order, while a neighbour's start at once", async () => {
  const { arrive, newlyStarted } = queueOf();
  arrive("b");
  arrive("a", 5);
  arrive("b");
  expect(newlyStarted()).toEqual(["b0", "a0", "a1", "b1"]);
  await nextIteration();
  arrive("a");
  arrive("b");
  expect(newlyStarted()).toEqual(["a2", "a3", "b2"]);
  await nextIteration();
  expect(newlyStarted()).toEqual(["a4", "a5"]);
});

test("two floods get the same share, whatever their size", async () => {
  const { arrive, newlyStarted } = queueOf();
  arrive("c");
  arrive("a", 1000);
  arrive("b", 10);
  newlyStarted();
  await nextIteration();
  expect(newlyStarted()).toEqual(["a2", "a3", "b2", "b3"]);
});

test("after an iteration of 10 ms, a namespace starts 40 requests", async () => {
  const { arrive, newlyStarted } = queueOf();
  arrive("b");
  arrive("a", 50);
  newlyStarted();
  jest.advanceTimersByTime(10);
  await nextIteration();
  expect(newlyStarted()).toHaveLength(40);
});

test("requests that have left do not start, and use up no turn", async () => {
  const { arrive, queued, newlyStarted } = queueOf();
  arrive("b");
  arrive("a", 7);
  newlyStarted();
  for (const name of ["a2", "a3", "a5"]) queued.get(name)!.start = undefined;
  await nextIteration();
  expect(newlyStarted()).toEqual(["a4", "a6"]);
});

test("the turns end ten seconds after the last neighbour's request", async () => {
  const { arrive, newlyStarted } = queueOf();
  arrive("b");
  arrive("a");
  await nextIteration();
  jest.advanceTimersByTime(10_001);
  arrive("a", 100);
  expect(newlyStarted()).toHaveLength(102);
});
