import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import type { Downstream } from "../../../services/interceptor/http/message.ts";
import { textResponse } from "../../../services/interceptor/http/responses.ts";
import { LocalReplyQueue } from "../../../services/interceptor/proxy/local-reply-queue.ts";

function queueOf(count: number) {
  const queue = new LocalReplyQueue();
  const answered: number[] = [];
  const clients = Array.from({ length: count }, (_, i) => {
    const client = { respond() {}, write() {}, end: () => answered.push(i) } as unknown as Downstream;
    queue.add(client, textResponse(503, "full"));
    return client;
  });
  return { clients, answered };
}

test("a lone answer waits one turn of the event loop", async () => {
  const { answered } = queueOf(1);
  expect(answered).toEqual([]);
  await nextTurn();
  expect(answered).toEqual([0]);
});

test.each([
  { count: 100, inFirstTurn: 4, turns: 60 },
  { count: 10_000, inFirstTurn: 313, turns: 210 },
])("$count answers go out in order, $inFirstTurn at first, within $turns turns", async (row) => {
  const { clients, answered } = queueOf(row.count);
  await nextTurn();
  expect(answered).toHaveLength(row.inFirstTurn);
  for (let turn = 1; turn < row.turns; turn++) await nextTurn();
  expect(answered).toEqual([...clients.keys()]);
});

test("a client that has left gets no answer", async () => {
  const { clients, answered } = queueOf(3);
  clients[1]!.observer!.onClientGone();
  for (let turn = 0; turn < 3; turn++) await nextTurn();
  expect(answered).toEqual([0, 2]);
});
