import type { Http2Stream } from "node:http2";
import { copyOf, IncomingBody } from "./body-buffer.ts";
import { endToEndTrailers } from "./fields.ts";
import { type BodySink, type Fields, NO_FIELDS } from "./message.ts";

const DISCARD: BodySink = { write: () => {}, flush: () => true, end: () => {} };

/**
 * Reads a stream's body and trailers. It takes them where Node pushes them into the stream, because the stream's
 * own buffer hides two things: whether the body ended or was reset with NO_ERROR, and that each chunk keeps a whole
 * read of the socket alive. While there is no sink, flow control stops the sender after one window.
 */
export class Http2Reader {
  readonly unread = new IncomingBody();
  readonly #stream: Http2Stream;
  readonly #onInput: () => void;

  /** `onInput` is called after each chunk and after the end, whether or not a sink has taken them. */
  constructor(stream: Http2Stream, onInput: () => void) {
    this.#stream = stream;
    this.#onInput = onInput;
    let trailers = NO_FIELDS;
    stream.on("trailers", (_headers: unknown, _flags: number, raw: Fields) => {
      trailers = endToEndTrailers(raw);
    });
    // Node has queued the event for the trailers by now, so wait behind it.
    const onEnd = (): void =>
      process.nextTick(() => {
        this.unread.trailers = trailers;
        this.unread.deliver();
        onInput();
      });

    // Data from a connection's first read is already in the stream when Node announces the stream.
    while (stream.readableLength > 0) this.unread.push(copyOf(stream.read() as Buffer));
    if (stream.state.remoteClose === 1) onEnd();

    const push = stream.push.bind(stream);
    let ended = false;
    stream.push = (chunk: Buffer | null): boolean => {
      if (chunk !== null) return this.#receive(chunk);
      // END_STREAM ends the body and then closes the stream. A reset does it the other way round.
      if (!ended && !stream.closed) onEnd();
      ended = true;
      // After a reset with NO_ERROR, Node would wait for writes that flow control will never let through.
      if (stream.closed && !stream.rstCode) process.nextTick(() => stream.destroy());
      return push(null);
    };
  }

  /** Sends the rest to `sink`, until its `flush` returns false. `undefined` stops. */
  read(sink: BodySink | undefined): void {
    this.unread.sink = sink;
    this.unread.deliver();
    if (this.unread.sink !== undefined) this.#stream._read(0);
  }

  /** Discards the rest of the body, so that the stream can close. */
  discard(): void {
    this.read(DISCARD);
  }

  /** Returns whether the sender may send more. */
  #receive(chunk: Buffer): boolean {
    if (this.unread.sink === DISCARD) return true;
    this.unread.push(copyOf(chunk));
    this.unread.deliver();
    this.#onInput();
    return this.unread.sink !== undefined;
  }
}
