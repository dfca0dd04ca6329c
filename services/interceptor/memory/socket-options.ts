/** The socket options of Linux that Node does not offer. Without glibc, setting one does nothing and a socket looks empty. */
import { createRequire } from "node:module";
import type { Socket } from "node:net";
import { descriptorOf } from "./socket-handle.ts";

const [SOL_SOCKET, IPPROTO_TCP] = [1, 6];
const [SO_RCVBUF, SO_LINGER, SO_MEMINFO, TCP_NOTSENT_LOWAT] = [8, 13, 55, 25];
/** Places in the answer to SO_MEMINFO. */
const [RMEM_ALLOC, WMEM_QUEUED] = [0, 5];

interface Libc {
  setsockopt(fd: number, level: number, name: number, value: Int32Array, bytes: number): number;
  getsockopt(fd: number, level: number, name: number, value: Int32Array, bytes: Int32Array): number;
}

let loaded: Libc | undefined;

/** The library takes 3 MiB, so it is loaded on first use, which an interceptor without traffic never reaches. */
function libc(): Libc {
  try {
    if (loaded !== undefined) return loaded;
    const koffi = createRequire(import.meta.url)("koffi") as typeof import("koffi");
    const library = koffi.load("libc.so.6");
    return (loaded = {
      setsockopt: library.func("int setsockopt(int, int, int, void *, int)"),
      getsockopt: library.func("int getsockopt(int, int, int, void *, void *)"),
    });
  } catch {
    return (loaded = { setsockopt: () => -1, getsockopt: () => -1 });
  }
}

function setOption(socket: Socket, level: number, name: number, ...values: number[]): void {
  libc().setsockopt(descriptorOf(socket), level, name, Int32Array.from(values), 4 * values.length);
}

/** Limits the output that waits for the peer's window. What is in flight stays unlimited, so a fast peer loses nothing. */
export function limitUnsent(socket: Socket, bytes: number): void {
  setOption(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, bytes);
}

/** Stops the kernel from growing the receive buffer. The kernel doubles the number that it is given. */
export function limitUnread(socket: Socket, bytes: number): void {
  setOption(socket, SOL_SOCKET, SO_RCVBUF, bytes / 2);
}

/** Makes closing the socket drop its unsent output, which the kernel would otherwise keep for minutes. */
export function dropOnClose(socket: Socket): void {
  setOption(socket, SOL_SOCKET, SO_LINGER, 1, 0);
}

const MEMINFO = new Int32Array(new ArrayBuffer(4 * (WMEM_QUEUED + 1)));
const MEMINFO_BYTES = Int32Array.of(MEMINFO.byteLength);

/** The kernel's memory for the socket's unread input and unacknowledged output. */
export function bufferedBytes(socket: Socket): number {
  const failed =
    libc().getsockopt(descriptorOf(socket), SOL_SOCKET, SO_MEMINFO, MEMINFO, MEMINFO_BYTES) !== 0;
  return failed ? 0 : MEMINFO[RMEM_ALLOC]! + MEMINFO[WMEM_QUEUED]!;
}
