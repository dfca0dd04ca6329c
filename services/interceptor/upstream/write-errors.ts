import type { Socket } from "node:net";

type WriteCallback = (error?: Error | null) => void;

/**
 * Hands a socket's write errors to `onError`, where Node would destroy the socket. An app that refuses an upload answers
 * and closes, which fails the next write. Its answer is in the kernel by then, and only a live socket can read it.
 * After an error, writes never complete, so back-pressure stops the upload.
 */
export function readOnAfterWriteError(socket: Socket, onError: (error: NodeJS.ErrnoException) => void): void {
  // A stream has one write under way at a time.
  let pending: WriteCallback;
  const done: WriteCallback = (error) => (error ? onError(error) : pending());
  const write = socket._write.bind(socket);
  const writev = socket._writev!.bind(socket);
  socket._write = (chunk, encoding, callback) => {
    pending = callback;
    write(chunk, encoding, done);
  };
  socket._writev = (chunks, callback) => {
    pending = callback;
    writev(chunks, done);
  };
}
