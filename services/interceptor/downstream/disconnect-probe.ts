import type { Socket } from "node:net";
import { Stopwatch } from "./connection.ts";

const RESPONSE_START = "HTTP/1.1 ";
/** After how many seconds of pause each of those bytes may be sent. After the last, TCP keep-alive takes over. */
const SCHEDULE = [0.5, 2, 5, 10, 20, 40, 80, 160, 320];

/**
 * Detects a client that disconnects while its upload is paused. Its FIN waits behind the unread bytes, perhaps for
 * ever. But a closed socket answers any data with a reset, and every response starts with the same nine bytes, so the
 * probe sends those early, one at a time. A client that is still connected receives an ordinary response.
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

  /** Returns the part of "HTTP/1.1 " that the next status line must still send. */
  takeResponseStart(): string {
    const sent = this.#sent;
    this.#sent = 0;
    return sent === 0 ? RESPONSE_START : RESPONSE_START.slice(sent);
  }
}
