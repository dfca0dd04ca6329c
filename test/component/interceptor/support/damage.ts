import * as fc from "fast-check";

export const oddity = fc.constantFrom(
  ..."\r\n\0 \t:;,@/\\%?#*\x7f\x80\xff-+09".split(""),
  "\r\n",
  "\r\n\r\n",
  "\r\n ",
  "0\r\n\r\n",
  "ffffffffffffffffff",
  "Host: two.test\r\n",
  "Content-Length: 4\r\n",
  "Content-Length: 0\r\n",
  "Transfer-Encoding: chunked\r\n",
  "Transfer-Encoding: identity\r\n",
  "Connection: host, content-length, transfer-encoding\r\n",
  "Connection: upgrade\r\nUpgrade: websocket\r\n",
  "Expect: 100-continue\r\n",
  "TE: gzip, trailers\r\n",
  "Trailer: host\r\n",
  "__proto__: x\r\n",
);

/** Up to three edits, half of them at the start of a line, where an inserted field is read as one. */
export function damaged(valid: fc.Arbitrary<string>) {
  const edit = fc.record({
    at: fc.noBias(fc.nat()),
    lineStart: fc.boolean(),
    cut: fc.constantFrom(0, 0, 0, 1, 2, 9),
    insert: fc.oneof(oddity, oddity, fc.constant("")),
  });
  return fc.tuple(valid, fc.array(edit, { maxLength: 3 })).map(([bytes, edits]) =>
    edits.reduce((text, { at, lineStart, cut, insert }) => {
      const anywhere = at % (text.length + 1);
      const start = lineStart ? text.lastIndexOf("\n", anywhere) + 1 : anywhere;
      return text.slice(0, start) + insert + text.slice(start + cut);
    }, bytes),
  );
}
