import { Readable, Writable } from "node:stream";

export function collectingStreams(input = "") {
  const output = { stdout: "", stderr: "" };
  const sink = (name: keyof typeof output) =>
    new Writable({ write: (chunk, _encoding, done) => ((output[name] += chunk), done()) });
  const stdin = Readable.from([Buffer.from(input)]);
  return { output, streams: { stdin, stdout: sink("stdout"), stderr: sink("stderr"), exitCode: 0 } };
}
