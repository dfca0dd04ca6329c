/** Works round two faults of node:http2 that the other end can provoke. Only this file uses its native handles. */
import type { Http2Session } from "node:http2";
import type { Socket } from "node:net";

const INTERVAL_MS = 500;
const handlesInUse = new Set<unknown>();

export function superviseSession(session: Http2Session, socket: Socket): void {
  closeWhenDead(session, socket);
  outliveStreams(session, socket);
}

/**
 * Keeps the native session alive until its streams are freed, an iteration of the event loop after it ends. If a stream
 * still has part of a rejected header section and the session is garbage-collected first, Node aborts the process.
 */
function outliveStreams(session: Http2Session, socket: Socket): void {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === "kHandle");
  const handle: unknown = key && Reflect.get(session, key);
  handlesInUse.add(handle);
  socket.once("close", () => setTimeout(() => handlesInUse.delete(handle), INTERVAL_MS).unref());
}

/**
 * Closes a session once it is dead. After some protocol errors nghttp2 sends
 * GOAWAY and stops for good, and Node tells nobody: the streams and the socket would stay open for ever.
 * So each time a session falls silent it is given an empty SETTINGS frame, which a dead one never sends.
 * A PING would do as well, but gRPC servers hang up on those.
 */
function closeWhenDead(session: Http2Session, socket: Socket): void {
  let written = 0;
  let state: "busy" | "asked" | "alive" = "busy";

  const check = (): void => {
    if (session.destroyed || hasWritesPending(socket)) return;
    const silent = socket.bytesWritten === written;
    written = socket.bytesWritten;
    if (!silent) {
      state = state === "asked" ? "alive" : "busy";
    } else if (state === "busy") {
      state = "asked";
      session.settings({});
    } else if (state === "asked") {
      socket.destroy();
    }
  };
  const timer = setInterval(check, INTERVAL_MS).unref();
  socket.once("close", () => clearInterval(timer));
}

/** node:http2 writes to the handle directly, so the socket's own counters know nothing of it. */
function hasWritesPending(socket: Socket): boolean {
  return ((socket as { _handle?: { writeQueueSize?: number } })._handle?.writeQueueSize ?? 0) > 0;
}
