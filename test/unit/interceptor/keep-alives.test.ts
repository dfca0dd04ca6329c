import { expect, test } from "@jest/globals";
import * as fc from "fast-check";
import {
  type DataDetector,
  EventStreamLines,
  WebSocketFrames,
} from "../../../services/interceptor/http/keep-alives.ts";
import { seeded } from "../../support/seeded.ts";

/** Bytes that are all data, or all keep-alive. */
interface Piece {
  bytes: Buffer;
  isData: boolean;
}

const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 70_000 })), {
  maxLength: 40,
});

/** Feeds the pieces in chunks of these sizes. A chunk has data exactly if it overlaps a piece that is. */
function expectDetected(detector: DataDetector, pieces: Piece[], sizes: number[]) {
  const stream = Buffer.concat(pieces.map(({ bytes }) => bytes));
  const marks = Buffer.concat(pieces.map(({ bytes, isData }) => Buffer.alloc(bytes.length, Number(isData))));
  let at = 0;
  for (const size of [...sizes, stream.length]) {
    expect(detector.hasData(stream.subarray(at, at + size))).toBe(marks.subarray(at, at + size).includes(1));
    at += size;
  }
}

function frame(opcode: number, length: number, masked: boolean, fill: number): Piece {
  const long = Buffer.alloc(8);
  long.writeBigUInt64BE(BigInt(length));
  const [short, extended] =
    length < 126 ? [length, []] : length < 65_536 ? [126, long.subarray(6)] : [127, long];
  const header = Buffer.from([0x80 | opcode, (masked ? 0x80 : 0) | short, ...extended]);
  return {
    bytes: Buffer.concat([header, Buffer.alloc(length + (masked ? 4 : 0), fill)]),
    isData: opcode < 8,
  };
}

test("only a WebSocket's data frames are data, wherever the chunks end", async () => {
  const payloadByte = fc.constantFrom(0x00, 0x81, 0x89);
  const frames = fc.oneof(
    fc.tuple(
      fc.constantFrom(0, 1, 2),
      fc.constantFrom(0, 1, 125, 126, 65_535, 65_536),
      fc.boolean(),
      payloadByte,
    ),
    fc.tuple(fc.constantFrom(8, 9, 10), fc.constantFrom(0, 4, 125), fc.boolean(), payloadByte),
  );
  await fc.assert(
    fc.property(fc.array(frames), cuts, (sent, sizes) =>
      expectDetected(
        new WebSocketFrames(),
        sent.map((parts) => frame(...parts)),
        sizes,
      ),
    ),
    seeded(1, 200),
  );
});

test("an event stream's comments and empty lines are not data, wherever the chunks end", async () => {
  const line = fc.tuple(
    fc.constantFrom("", ":", ": data: x", "data: a:b", "id: 7"),
    fc.constantFrom("\n", "\r", "\r\n"),
  );
  await fc.assert(
    fc.property(fc.array(line), cuts, (lines, sizes) => {
      const pieces = lines.flatMap(([text, end]) => [
        { bytes: Buffer.from(text), isData: !text.startsWith(":") },
        { bytes: Buffer.from(end), isData: false },
      ]);
      expectDetected(new EventStreamLines(), pieces, sizes);
    }),
    seeded(1, 200),
  );
});
