/** Two things that node:net can do for a socket but does not offer. Both rely on Node's internals, and are tested. */
import { Socket } from "node:net";

interface Handle {
  readonly fd: number;
  useUserBuffer(buffer: Buffer): void;
}

function handleOf(socket: Socket): Handle | undefined {
  return (socket as { _handle?: Handle | null })._handle ?? undefined;
}

/** Returns -1 if the socket is not open. Do not keep the number, because the system reuses it once the socket closes. */
export function descriptorOf(socket: Socket): number {
  return handleOf(socket)?.fd ?? -1;
}

const SOCKET_KEYS = Object.getOwnPropertySymbols(new Socket());
const [BUFFER, CALLBACK] = ["kBuffer", "kBufferCb"].map((name) =>
  SOCKET_KEYS.find(({ description }) => description === name),
);

/**
 * Gives an accepted socket the `onread` option of `net.connect`, which saves allocating a buffer for each read.
 * Reading stops if `onRead` returns false. On a Node that stores that option differently, it does nothing, and the socket goes on emitting "data".
 */
export function readInto(socket: Socket, buffer: Buffer, onRead: (length: number) => boolean): void {
  if (BUFFER === undefined || CALLBACK === undefined) return;
  Reflect.set(socket, BUFFER, buffer);
  Reflect.set(socket, CALLBACK, onRead);
  handleOf(socket)?.useUserBuffer(buffer);
}
