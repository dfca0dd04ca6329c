/** The apps behind the proxy. Node's own servers read their requests, and the case says how they answer. */
import { createServer, type IncomingMessage } from "node:http";
import { constants, type ServerHttp2Stream } from "node:http2";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { http2App, listen } from "../component/interceptor/support/apps.ts";
import { type Answer, framed } from "./cases.ts";
import { writeInPieces } from "./wire.ts";

/** A request as a server read it. */
export interface Received {
  method: string;
  target: string;
  fields: Record<string, string>;
  body: string;
  trailers: Record<string, string>;
  complete: boolean;
}

export interface Script {
  answers: Answer[];
  received: Received[];
  /** What the HTTP/1.1 app could not parse. */
  errors: string[];
}

/** Only the fields that no hop changes. */
function ownFields(raw: string[]) {
  const fields: Record<string, string> = {};
  for (let i = 0; i < raw.length; i += 2) {
    const name = raw[i]!.toLowerCase();
    if (/^x-(id|many|sum)$/.test(name)) fields[name] = [fields[name], raw[i + 1]].filter(Boolean).join();
  }
  return fields;
}

function read(stream: Readable, method: string, target: string, raw: string[]): Received {
  const received = { method, target, fields: ownFields(raw), body: "", trailers: {}, complete: false };
  stream.on("data", (data) => (received.body += data.toString("latin1"))).on("error", () => {});
  return received;
}

export function readRequest(request: IncomingMessage): Received {
  const received = read(request, request.method!, request.url!, request.rawHeaders);
  request.on("end", () =>
    Object.assign(received, { trailers: ownFields(request.rawTrailers), complete: true }),
  );
  return received;
}

/** A request whose id was damaged gets the first answer. */
export function answerTo({ fields }: Received, answers: Answer[]) {
  return answers[Number(fields["x-id"])] ?? answers[0]!;
}

export function bodyOf({ status, body }: Answer, method: string) {
  return method === "HEAD" || status === 204 || status === 304 ? "" : body;
}

/** An answer that is cut short needs a body, and framing that shows the cut. */
export function isCutShort(answer: Answer, method: string) {
  return answer.fault === "cut short" && answer.framing !== "close" && bodyOf(answer, method) !== "";
}

export async function http1App(script: Script) {
  const server = createServer({ noDelay: true, requireHostHeader: false });
  const onRequest = (request: IncomingMessage) => {
    if (!request.socket.writable) return void request.resume();
    const received = readRequest(request);
    script.received.push(received);
    const answer = answerTo(received, script.answers);
    const send = () => void answerOverHttp1(request.socket, received, answer);
    if (answer.early) send();
    else request.on("end", send);
  };
  for (const event of ["request", "checkContinue", "checkExpectation"]) server.on(event, onRequest);
  server.on("upgrade", (request: IncomingMessage, socket: Socket, first: Buffer) => {
    const received = { ...readRequest(request), complete: true };
    script.received.push(received);
    const answer = answerTo(received, script.answers);
    socket.on("end", () => socket.end());
    if (!answer.takesUpgrade) return void answerOverHttp1(socket.resume(), received, answer, true);
    const head = `HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n${idOf(received)}\r\n`;
    void writeInPieces(socket, head + first.toString("latin1"), answer.pieces).then(() =>
      socket.pipe(socket),
    );
  });
  server.on("clientError", (error: any, socket) => {
    // A request that is broken off in its body ends like this.
    if (error.code?.startsWith("HPE_") && error.code !== "HPE_INVALID_EOF_STATE")
      script.errors.push(error.code);
    socket.destroy();
  });
  return listen(server);
}

const idOf = ({ fields }: Received, eol = "\r\n") => `X-App: ${fields["x-id"] ?? ""}${eol}`;

async function answerOverHttp1(socket: Socket, request: Received, answer: Answer, last = false) {
  const { status, framing, dialect, fault } = answer;
  if (fault === "hangs up") return socket.end();
  const eol = dialect === "bare line feeds" ? "\n" : "\r\n";
  const cut = isCutShort(answer, request.method);
  const closes = last || cut || framing === "close" || fault === "goes away" || fault === "damaged";
  let bytes = [
    answer.hints ? `HTTP/1.1 103 Early Hints${eol}Link: </a>${eol}${eol}` : "",
    `HTTP/1.1 ${status} Why${eol}${idOf(request, eol)}`,
    closes ? `Connection: close${eol}` : "",
    dialect === "folded" ? `X-Folded: one${eol}\t two${eol}` : "",
    dialect === "two lengths" && framing === "length" ? `content-length: ${answer.body.length}${eol}` : "",
  ].join("");
  const rest = framed(framing, answer.body, eol);
  const hasBody = bodyOf({ ...answer, body: "some" }, request.method) !== "";
  bytes += hasBody
    ? rest
    : framing === "close"
      ? eol
      : rest.slice(0, rest.indexOf(eol + eol) + 2 * eol.length);
  if (cut) bytes = bytes.slice(0, framing === "length" ? -1 : -4);
  if (fault === "damaged") bytes = answer.damagedAnswer;
  // In one piece, since a late one could not be told from the answer to the next request.
  if (fault === "second answer" && !closes) socket.write(`${bytes}HTTP/1.1 418 Planted\r\n\r\n`, "latin1");
  else await writeInPieces(socket, bytes, answer.pieces);
  if (closes) socket.end();
}

export function h2cApp(script: Script) {
  const app = http2App(() => {}, { maxSessionMemory: 1000 });
  return app.then((app) => {
    app.server.on("stream", (stream: ServerHttp2Stream, headers, _flags, raw: string[]) => {
      const received = read(stream, headers[":method"]!, headers[":path"]!, raw);
      script.received.push(received);
      const answer = answerTo(received, script.answers);
      stream.on("trailers", (_headers, _flags, fields: string[]) => (received.trailers = ownFields(fields)));
      stream.on("end", () => {
        // Node also ends the request of a stream that the app has reset with NO_ERROR.
        received.complete = !stream.rstCode && !(answer.early && isCutShort(answer, received.method));
        if (!answer.early) answerOverHttp2(stream, received, answer);
      });
      if (answer.early) answerOverHttp2(stream, received, answer);
    });
    return app;
  });
}

/** Node would name a later stream in a second GOAWAY, which the protocol forbids. */
const leaving = new WeakSet<object>();

function answerOverHttp2(stream: ServerHttp2Stream, request: Received, answer: Answer) {
  if (stream.closed || stream.destroyed) return;
  const { framing, fault } = answer;
  if (fault === "hangs up") return stream.close(constants.NGHTTP2_INTERNAL_ERROR);
  if (fault === "goes away" && !leaving.has(stream.session!)) {
    leaving.add(stream.session!);
    stream.session!.goaway(constants.NGHTTP2_ENHANCE_YOUR_CALM);
  }
  const body = Buffer.from(bodyOf(answer, request.method), "latin1");
  if (answer.hints) stream.additionalHeaders({ ":status": 103, link: "</a>" });
  const length = framing !== "chunks" && body.length > 0 ? { "content-length": body.length } : {};
  // Node's server cannot send a status above 599.
  const head = {
    ":status": Math.min(answer.status, 599),
    "x-app": request.fields["x-id"] ?? "",
    "x-http2": "true",
    ...length,
  };
  stream.respond(head, body.length === 0 ? { endStream: true } : { waitForTrailers: true });
  if (body.length === 0) return;
  const cut = isCutShort(answer, request.method);
  stream.on(
    "wantTrailers",
    () => cut || stream.closed || stream.sendTrailers(framing === "trailers" ? { "x-sum": "7" } : {}),
  );
  const reset = () => void setImmediate(() => stream.close(constants.NGHTTP2_NO_ERROR));
  if (!cut) stream.end(body);
  else if (body.length > 1) stream.write(body.subarray(1), reset);
  else reset();
}
