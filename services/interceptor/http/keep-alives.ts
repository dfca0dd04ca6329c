/** Tells a stream's data from the keep-alives of its protocol, which go on while nobody uses it. */
import { fieldValue } from "./fields.ts";
import type { ResponseHead } from "./message.ts";

/** Reads one direction of a stream. It must be given every chunk, in order. */
export interface DataDetector {
  /** Whether the chunk has anything but keep-alives. */
  hasData(chunk: Buffer): boolean;
}

const ANY_BYTES: DataDetector = { hasData: (chunk) => chunk.length > 0 };
const [LINE_FEED, CARRIAGE_RETURN, COLON] = [0x0a, 0x0d, 0x3a];

export function dataDetectors({
  upgrade,
  fields,
}: ResponseHead): Record<"fromApp" | "fromClient", DataDetector> {
  if (upgrade?.toLowerCase() === "websocket")
    return { fromApp: new WebSocketFrames(), fromClient: new WebSocketFrames() };
  const isEventStream =
    /^text\/event-stream\b/i.test(fieldValue(fields, "content-type") ?? "") &&
    fieldValue(fields, "content-encoding") === undefined;
  return { fromApp: isEventStream ? new EventStreamLines() : ANY_BYTES, fromClient: ANY_BYTES };
}

/** Follows the frames of RFC 6455, section 5.2, and keeps no payload. Ping, pong and close frames are not data. */
export class WebSocketFrames implements DataDetector {
  #next: "opcode" | "length" | "longLength" | "rest" = "opcode";
  #isData = false;
  #maskBytes = 0;
  #lengthBytesLeft = 0;
  /** The bytes of the mask and the payload that are still to come. */
  #restLeft = 0;

  hasData(chunk: Buffer): boolean {
    let found = false;
    for (let at = 0; at < chunk.length; found ||= this.#isData) {
      if (this.#next === "rest") {
        const skipped = Math.min(this.#restLeft, chunk.length - at);
        at += skipped;
        this.#restLeft -= skipped;
      } else this.#readHeaderByte(chunk[at++]!);
      if (this.#next === "rest" && this.#restLeft === 0) this.#next = "opcode";
    }
    return found;
  }

  #readHeaderByte(byte: number): void {
    if (this.#next === "opcode") {
      this.#isData = (byte & 0x08) === 0;
      this.#next = "length";
      return;
    }
    if (this.#next === "length") {
      const length = byte & 0x7f;
      this.#maskBytes = byte & 0x80 ? 4 : 0;
      this.#lengthBytesLeft = length === 127 ? 8 : length === 126 ? 2 : 0;
      this.#restLeft = length < 126 ? length : 0;
    } else {
      this.#restLeft = this.#restLeft * 256 + byte;
      this.#lengthBytesLeft--;
    }
    this.#next = this.#lengthBytesLeft > 0 ? "longLength" : "rest";
    if (this.#next === "rest") this.#restLeft += this.#maskBytes;
  }
}

/** In server-sent events, comment lines, which begin with a colon, and empty lines are not data. */
export class EventStreamLines implements DataDetector {
  #line: "empty" | "comment" | "data" = "empty";

  hasData(chunk: Buffer): boolean {
    let found = false;
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at];
      if (byte === LINE_FEED || byte === CARRIAGE_RETURN) this.#line = "empty";
      else if (this.#line === "empty") this.#line = byte === COLON ? "comment" : "data";
      found ||= this.#line === "data";
    }
    return found;
  }
}
