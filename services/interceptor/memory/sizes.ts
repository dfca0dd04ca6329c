/** Estimates of resident memory. `npm run bench -- memory` checks them against a real process. */

const KIB = 1024;
const MIB = 1024 * KIB;

/** The chart's default memory limit for the container. */
export const DEFAULT_CONTAINER_LIMIT = 1024 * MIB;
/** The process itself, its routes, and the copies for mirrors. */
const BASE_BYTES = 128 * MIB;
/** The budget's share of the remaining memory. The rest is left for uncollected garbage and fragmentation. */
const LIVE_SHARE = 3 / 7;
const MIN_LIMIT = 8 * MIB;

/** The most that connections and requests may take: 384 MiB of a container's 1 GiB. */
export function budgetLimit(containerLimit: number): number {
  return Math.max(MIN_LIMIT, Math.round((containerLimit - BASE_BYTES) * LIVE_SHARE));
}

/** A socket with its parser. */
const SOCKET_BYTES = 10 * KIB;
/** OpenSSL's state, and its buffers for a record each way. */
const TLS_BYTES = 64 * KIB;
const TLS_RECORD_BYTES = 16 * KIB;
/** nghttp2's state and tables. */
const HTTP2_SESSION_BYTES = 64 * KIB;
export const HTTP2_STREAM_BYTES = 5 * KIB;
/** A ProxyRequest with its timers and its attempt. */
export const PROXY_REQUEST_BYTES = 3 * KIB;
/** A buffer, or a write in a queue, beyond its bytes. */
export const CHUNK_BYTES = 256;
const HEAD_BYTES = 768;
/** A field's two strings and their places in arrays, beyond their characters. */
export const FIELD_BYTES = 96;

export function socketBytes(secure: boolean): number {
  return secure ? SOCKET_BYTES + TLS_BYTES : SOCKET_BYTES;
}

/**
 * What a TLS socket keeps beyond that, until it closes. Node's buffers for encrypted bytes grow to fit the largest write
 * and the largest read from the kernel, which is up to four of the records that come out of it.
 */
export function grownTlsBytes(largestRead: number, largestWrite: number): number {
  return 4 * Math.min(largestRead, TLS_RECORD_BYTES) + largestWrite;
}

/** Node shows nothing of a header section until it is whole, so one of the largest size is always counted. */
export function http2SessionBytes(secure: boolean, maxHeaderBytes: number): number {
  return socketBytes(secure) + HTTP2_SESSION_BYTES + 2 * maxHeaderBytes;
}

export function fieldsBytes(fields: readonly string[]): number {
  let bytes = (fields.length / 2) * FIELD_BYTES;
  for (const text of fields) bytes += text.length;
  return bytes;
}

export function requestBytes({ target, fields }: { target: string; fields: readonly string[] }): number {
  return HEAD_BYTES + target.length + fieldsBytes(fields);
}
