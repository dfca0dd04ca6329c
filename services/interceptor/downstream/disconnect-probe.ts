import type { Socket } from "node:net";
import { Stopwatch } from "./connection.ts";

const RESPONSE_START = "HTTP/1.1 ";
/** When each byte of it may be sent, in seconds of not reading. TCP keep-alive covers the time after. */
const SCHEDULE = [0.5, 2, 5, 10, 20, 40, 80, 160, 320];

/**
 * Notices a client that leaves while we are not reading its upload: its FIN waits behind the unread bytes,
 * perhaps for ever. A closed socket answers any data with a reset, and every response starts with the same
 * nine bytes, so those are sent early, one at a time. A client that is still there cannot tell.
 */
export class DisconnectProbe {
  readonly #stalled = new Stopwatch();
  #sent = 0;

  /** Called on each sweep for which the socket is paused. */
  probe(socket: Socket, now: number, beforeResponse: boolean): void {
    const due = beforeResponse && this.#stalled.elapsed(now) >= (SCHEDULE[this.#sent] ?? Infinity) * 1000;
    // Even an empty write fails once the reset has come.
    if (socket.writableLength === 0) socket.write(due ? RESPONSE_START[this.#sent++]! : "");
  }

  onReading(): void {
    this.#stalled.reset();
  }

  /** What remains to be sent of the next status line's start. */
  takeResponseStart(): string {
    const sent = this.#sent;
    this.#sent = 0;
    return sent === 0 ? RESPONSE_START : RESPONSE_START.slice(sent);
  }
}
