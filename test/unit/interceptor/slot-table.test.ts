import { describe, expect, jest, test } from "@jest/globals";
import * as fc from "fast-check";
import { SKIP_MS, SlotTable, TURN_MS } from "../../../services/interceptor/slots/slot-table.ts";
import { seeded } from "../../support/seeded.ts";

/** Interceptors joined by wires that keep their order, and deliver only when the test says. */
function network(count: number, limit: number, pods: string[], { confirms = true } = {}) {
  let [now, dice] = [0, 1];
  const random = () => (dice = (dice * 16_807) % 2_147_483_647) / 2_147_483_647;
  const nodes = Array.from({ length: count }, (_, i) => ({
    table: new SlotTable(`i${i}`, random),
    wires: Array.from({ length: count }, () => [] as any[]),
    confirmed: Array.from({ length: count }, (_, other): number => (other === i ? Infinity : -1)),
    acks: new Map<number, number>(),
    pods,
  }));
  const running: { node: number; ticket: any; pod: string; name: number }[] = [];
  const net = {
    nodes,
    running,
    started: [] as number[],
    peak: 0,
    requests: 0,
    pass: (ms: number) => void (now += ms),
    request(node: number, arrivedAt = now) {
      const name = net.requests++;
      const ticket = nodes[node]!.table.request({
        queue: "app",
        arrivedAt,
        backend: node,
        limit: () => limit,
        pods: () => nodes[node]!.pods,
        onSlot(pod) {
          running.push({ node, ticket, pod, name });
          net.started.push(name);
          net.peak = Math.max(net.peak, running.filter((other) => other.pod === pod).length);
        },
      });
      return ticket;
    },
    finish(index = 0) {
      for (const { node, ticket } of running.splice(index, 1)) nodes[node]!.table.release(ticket);
    },
    round(index: number) {
      const node = nodes[index]!;
      now += 0.001;
      const confirmedUpTo = confirms ? Math.min(...node.confirmed) : Infinity;
      const { changes, ask } = node.table.advance({ now, confirmedUpTo });
      for (const [to, wire] of node.wires.entries()) {
        if (to === index) continue;
        wire.push(...changes);
        if (ask) wire.push({ type: "ask", at: now });
        if (node.acks.has(to)) wire.push({ type: "ack", at: node.acks.get(to) });
      }
      node.acks.clear();
    },
    deliver(from: number, to: number, messages = Infinity) {
      const node = nodes[to]!;
      for (const message of nodes[from]!.wires[to]!.splice(0, messages)) {
        if (message.type === "ask") node.acks.set(from, message.at);
        else if (message.type === "ack") node.confirmed[from] = message.at;
        else node.table.apply(`i${from}`, message);
      }
    },
    /** Runs all interceptors in lockstep, which is when claims cross most, until they have nothing more to say. */
    settle() {
      for (let rounds = 1; rounds < 200; rounds++) {
        for (const index of nodes.keys()) net.round(index);
        if (nodes.every(({ wires }) => wires.every((wire) => wire.length === 0))) return rounds;
        for (const from of nodes.keys()) for (const to of nodes.keys()) net.deliver(from, to);
      }
      throw new Error("the interceptors never fall silent");
    },
  };
  return net;
}

const index = fc.nat(11);
const schedules = fc.record({
  interceptors: fc.integer({ min: 1, max: 4 }),
  limit: fc.integer({ min: 1, max: 3 }),
  pods: fc.integer({ min: 1, max: 3 }),
  steps: fc.array(
    fc.oneof(
      { weight: 2, arbitrary: fc.tuple(fc.constant("request"), index, fc.integer({ min: -500, max: 500 })) },
      { weight: 4, arbitrary: fc.tuple(fc.constant("round"), index, index) },
      { weight: 6, arbitrary: fc.tuple(fc.constant("deliver"), index, fc.nat(47)) },
      { weight: 1, arbitrary: fc.tuple(fc.constantFrom("finish", "pass", "cancel"), index, index) },
    ),
    { maxLength: 300, size: "max" },
  ),
});

function play({ interceptors, limit, pods, steps }: any, options = {}) {
  const net = network(interceptors, limit, ["a", "b", "c"].slice(0, pods), options);
  const tickets: [number, any][] = [];
  let cancelled = 0;
  for (const [step, a, b] of steps) {
    const node = a % interceptors;
    if (step === "request") tickets.push([node, net.request(node, b)]);
    else if (step === "round") net.round(node);
    else if (step === "deliver") net.deliver(node, b % interceptors, 1 + (b >> 2));
    else if (step === "finish") net.finish(a % (net.running.length || 1));
    else if (step === "pass") net.pass(TURN_MS);
    else if (tickets.at(-a)?.[1].applicant) {
      const [owner, ticket] = tickets.at(-a)!;
      net.nodes[owner]!.table.release(ticket);
      cancelled++;
    }
  }
  return { net, cancelled };
}

describe("whatever the delays and the clocks", () => {
  test("no pod has more than its limit, no slot stays free beside a queue, and every request gets one", async () => {
    await fc.assert(
      fc.property(schedules, (schedule) => {
        const { net, cancelled } = play(schedule);
        do {
          net.settle();
          const unfinished = net.requests - cancelled - net.started.length + net.running.length;
          expect(net.running.length).toBe(Math.min(unfinished, schedule.limit * schedule.pods));
          net.finish();
        } while (net.running.length > 0 || net.started.length < net.requests - cancelled);
        expect(net.peak).toBeLessThanOrEqual(schedule.limit);
      }),
      seeded(17, 1000),
    );
  });

  test("the same schedules do break the limit without the confirmations", async () => {
    const broken = (await fc.sample(schedules, { seed: 17, numRuns: 100 })).filter(
      (schedule) => play(schedule, { confirms: false }).net.peak > schedule.limit,
    );
    expect(broken.length).toBeGreaterThan(30);
  });
});

test("requests get the slot in order of arrival, whichever interceptor has them", () => {
  const net = network(3, 1, ["a"]);
  for (const [arrivedAt, node] of [2, 0, 0, 1, 2, 1, 0].entries()) net.request(node, arrivedAt);
  for (let i = 0; i < 7; i++) {
    net.settle();
    net.finish();
  }
  expect(net.started).toEqual([0, 1, 2, 3, 4, 5, 6]);
});

test("of two claims that cross, the earlier goes through in one round trip", () => {
  const net = network(2, 1, ["a"]);
  net.request(1, 1);
  net.request(0, 2);
  expect(net.settle()).toBe(3);
  expect(net.started).toEqual([0]);
});

test("a request goes to the first pod that has a free slot", () => {
  const net = network(2, 1, ["a", "b"]);
  for (const node of [0, 0, 1]) net.request(node, net.requests);
  net.settle();
  const { pod } = net.running[1]!;
  net.finish(1);
  net.settle();
  expect(net.running.at(-1)).toMatchObject({ name: 2, pod });
});

test("an interceptor that cannot reach the pod loses its turn", () => {
  const net = network(2, 1, ["a"]);
  net.nodes[0]!.pods = [];
  for (const node of [0, 0, 0]) net.request(node, net.requests);
  net.settle();
  net.request(1, 9);
  net.settle();
  expect(net.started).toEqual([]);
  net.pass(TURN_MS);
  net.nodes[1]!.table.invalidate();
  net.settle();
  expect(net.started).toEqual([3]);
  net.request(1, 10);
  net.settle();
  net.finish();
  net.settle();
  expect(net.started).toEqual([3, 4]);
});

test("a slot reaches the next request in one message, or in none on the same interceptor", () => {
  const net = network(2, 1, ["a"]);
  for (const node of [0, 0, 1]) net.request(node, net.requests);
  net.settle();
  net.finish();
  net.round(0);
  expect(net.started).toEqual([0, 1]);
  net.finish();
  net.round(0);
  net.deliver(0, 1);
  net.round(1);
  expect(net.started).toEqual([0, 1, 2]);
});

test("a claim is made anew if another for the pod came and went, since that slot may have changed hands", () => {
  const table = new SlotTable("self");
  const slots: string[] = [];
  table.request({
    queue: "app",
    arrivedAt: 1,
    backend: "app",
    limit: () => 1,
    pods: () => ["a"],
    onSlot: (pod) => slots.push(pod),
  });
  table.advance({ now: 1, confirmedUpTo: 0 });
  table.apply("other", { type: "ticket", id: 1, queue: "app", arrivedAt: 2, pod: "a" });
  table.apply("other", { type: "done", id: 1 });
  expect([table.advance({ now: 2, confirmedUpTo: 1 }).ask, slots]).toEqual([true, []]);
  table.advance({ now: 3, confirmedUpTo: 2 });
  expect(slots).toEqual(["a"]);
});

test("an interceptor that was skipped gets its turn again, although the others' queue never runs empty", () => {
  const net = network(2, 1, ["a"]);
  net.nodes[0]!.pods = [];
  net.request(0, 0);
  net.settle();
  for (let i = 0; !net.started.includes(0); i++) {
    expect(i * TURN_MS).toBeLessThan(2 * SKIP_MS);
    if (net.started.length > 1) net.nodes[0]!.pods = ["a"];
    net.request(1, net.requests);
    net.settle();
    net.pass(TURN_MS);
    net.finish();
  }
  expect(net.started[0]).toBe(1);
});

test("a slot that is released twice is handed on once", () => {
  const net = network(3, 1, ["a"]);
  const first = net.request(0, 0);
  for (const node of [1, 2]) net.request(node, node);
  net.settle();
  net.finish();
  net.nodes[0]!.table.release(first);
  net.settle();
  expect(net.started).toEqual([0, 1]);
});

test("a queue without pods costs one look at them for each round", () => {
  const table = new SlotTable("self");
  const pods = jest.fn(() => []);
  for (let i = 0; i < 100; i++)
    table.request({ queue: "app", arrivedAt: i, backend: "app", limit: () => 1, pods, onSlot() {} });
  table.advance({ now: 1, confirmedUpTo: Infinity });
  expect(pods).toHaveBeenCalledTimes(1);
});
