/** HTTP/2 frames put together by hand, since no client library will send an invalid one. Bytes are latin1 text. */
export const FRAME = { data: 0, headers: 1, reset: 3, settings: 4, goAway: 7 };
export const [END_STREAM, END_HEADERS] = [1, 4];

export function frame(type: number, flags: number, stream: number, payload = "") {
  const head = Buffer.alloc(9);
  head.writeUIntBE(payload.length, 0, 3);
  head.writeUInt8(type, 3);
  head.writeUInt8(flags, 4);
  head.writeUInt32BE(stream, 5);
  return head.toString("latin1") + payload;
}

export const PREFACE = `PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${frame(FRAME.settings, 0, 0)}`;

/** HPACK's plain literals, for names and values of up to 126 bytes. */
export function headerBlock(fields: string[][]) {
  const literal = (text: string) => String.fromCharCode(text.length) + text;
  return fields.map(([name = "", value = ""]) => `\0${literal(name)}${literal(value)}`).join("");
}
