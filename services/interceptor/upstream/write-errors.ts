import type { Socket } from "node:net";

type WriteCallback = (error?: Error | null) => void;

/**
 * Hands a socket's write errors to `onError`, where Node would destroy the socket. An app that refuses an upload answers
 * and closes, which fails our next write. Its answer is in the kernel by then, and only a live socket can read it.
 * After an error, writes never complete, so back-pressure stops the upload.
 */
export function readOnAfterWriteError(socket: Socket, onError: (error: NodeJS.ErrnoException) => void): void {
  const guarded =
    (callback: WriteCallback): WriteCallback =>
    (error) =>
      error ? onError(error) : callback();
  const write = socket._write.bind(socket);
  const writev = socket._writev!.bind(socket);
  socket._write = (chunk, encoding, callback) => write(chunk, encoding, guarded(callback));
  socket._writev = (chunks, callback) => writev(chunks, guarded(callback));
}
