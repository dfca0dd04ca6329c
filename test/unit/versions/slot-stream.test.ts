/** Interceptors of different releases share slots during every upgrade, so these lines must keep their meaning. */
import { PassThrough } from "node:stream";
import { expect, test } from "@jest/globals";
import { encode, readMessages } from "../../../services/interceptor/slots/slot-stream.ts";

const LINES = `{"type":"read","shard":"general","id":"a"}
{"type":"list"}
{"type":"roster","interceptors":[{"address":"10.0.0.1","port":8083,"ready":true}]}
{"type":"hello","id":"b"}
{"type":"ticket","id":1,"queue":"store/shop","arrivedAt":1700000000000.5}
{"type":"ticket","id":1,"queue":"store/shop","arrivedAt":1700000000000.5,"pod":"store/shop-0"}
{"type":"handover","id":1,"to":"a","ticket":7}
{"type":"done","id":1}
{"type":"ask","at":12.5,"needed":true,"silent":["10.0.0.2 8083"]}
{"type":"ack","at":12.5}
{"type":"bye"}
`;

function read(...chunks: string[]) {
  const [socket, messages] = [new PassThrough() as any, [] as any[]];
  readMessages(socket, (message) => messages.push(message));
  for (const chunk of chunks) socket.emit("data", chunk);
  return messages;
}

test("every message is read and written as these lines, wherever a chunk ends", () => {
  for (let at = 0; at <= LINES.length; at++)
    expect(encode(read(LINES.slice(0, at), LINES.slice(at)))).toBe(LINES);
});

test("a later release's types and fields are skipped", () => {
  expect(read('{"type":"later"}\n{"type":"done","id":1,"why":"later"}\n')).toEqual([{ type: "done", id: 1 }]);
});
