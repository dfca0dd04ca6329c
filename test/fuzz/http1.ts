/** One HTTP/1.1 connection, judged by what Node's own server makes of the same bytes. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import { answerTo, readRequest, type Received } from "./apps.ts";
import type { Http1Case } from "./cases.ts";
import { agrees, type Outcome, type Harness } from "./harness.ts";
import { progress, yieldTimes, writeInPieces } from "./wire.ts";

type Sent = Received & { headEnd: number };
type Response = Outcome & { last: boolean };

export async function tryHttp1(harness: Harness, scenario: Http1Case) {
  const bytes = scenario.bytes.slice(0, scenario.leavesAfter);
  const leaves = bytes !== scenario.bytes;
  // These first bytes would make it an HTTP/2 connection.
  if (bytes === "" || bytes.startsWith("PRI")) return;
  const { requests, invalid } = await askNode(bytes);
  const whole = requests.filter(({ complete }) => complete).length;

  harness.begin(scenario.answers, scenario);
  const socket = connect({ port: harness.port, host: "127.0.0.1", noDelay: true });
  let [text, reset] = ["", false];
  socket.on("data", (data) => (text += data.toString("latin1"))).on("error", () => (reset = true));
  await once(socket, "connect");
  await writeInPieces(socket, bytes, scenario.pieces, scenario.pause);
  const isOver = () => {
    const responses = parseResponses(text, requests);
    const tunnel = responses.at(-1)?.status === 101 ? responses.at(-1) : undefined;
    if (tunnel)
      return tunnel.app === undefined || tunnel.body === bytes.slice(requests[responses.length - 1]!.headEnd);
    return !invalid && responses.filter(({ complete }) => complete).length >= whole;
  };
  try {
    if (!leaves)
      await progress(() => socket.closed || isOver(), "every answer, or the end of the connection");
  } catch (error) {
    socket.destroy();
    throw new Error(`${(error as Error).message}, after ${JSON.stringify(text.slice(-300))}`);
  }
  const closedByProxy = socket.closed;
  socket.destroy();
  const counted = await harness.end();

  const responses = parseResponses(text, requests);
  assert(responses.length <= requests.length + 1, "more answers than requests");
  for (const [i, response] of responses.entries()) {
    const request = requests[i];
    assert(i === responses.length - 1 || !response.last, "an answer follows the connection's last");
    if (request === undefined) assert(response.status >= 400 && response.last, "an answer to no request");
    else if (response.status === 101) harness.note("tunnel");
    else checkResponse(harness, scenario, response, request);
  }
  checkReceived(harness, requests);

  // Whether something may have closed the connection before the client had read everything.
  const interrupted = leaves || !scenario.intact || requests.some((request) => !harness.isAnswered(request));
  const last = responses.at(-1);
  if (closedByProxy && !interrupted)
    assert(last?.last && last.complete, "the connection ended without a word");
  assert(counted >= responses.length, "an answer was not counted");
  assert(counted <= requests.length + 1, "a request was counted twice");
  if (closedByProxy && !reset && !interrupted)
    assert.equal(counted, responses.length, "a request was counted twice");
}

function checkResponse(harness: Harness, scenario: Http1Case, response: Response, request: Sent) {
  const offersTunnel = /Upgrade: websocket\r\n\r\n$|Upgrade: websocket\r\nContent-Length: 0\r\n\r\n$/.test(
    scenario.bytes.slice(0, request.headEnd),
  );
  harness.checkOutcome(response, request);
  // An app that has closed a connection unannounced can fail the next request too.
  const undamaged = scenario.answers.every(({ fault }) => fault !== "damaged");
  if (!scenario.intact || !undamaged || !harness.isAnswered(request)) return;
  if (response.app === undefined) {
    const allowed = offersTunnel && scenario.appSpeaksHttp2 ? [404, 502] : [404];
    assert(allowed.includes(response.status), `a good request got ${response.status}`);
  } else if (
    response.complete &&
    response.body !== "" &&
    response.body.length < 1000 &&
    !scenario.appSpeaksHttp2
  ) {
    assert.equal(
      response.trailer,
      answerTo(request, scenario.answers).framing === "trailers" ? "7" : undefined,
    );
  }
}

/** The app gets nothing but requests that Node's server read too, and one with a body only once. */
function checkReceived(harness: Harness, requests: Sent[]) {
  const taken = new Set<Sent>();
  for (const got of harness.script.received) {
    const sent = requests.find((sent) => !taken.has(sent) && agrees(got, sent));
    assert(sent, `the app got a request that was not sent: ${JSON.stringify(got).slice(0, 300)}`);
    if (got.complete && (got.method === "POST" || got.body !== "")) taken.add(sent);
  }
}

/** Node's server drops the rest of a read after an offer to upgrade, so it gets one byte at a time. */
async function askNode(bytes: string) {
  const requests: Sent[] = [];
  let [offset, invalid] = [0, false];
  const server = createServer({ requireHostHeader: false, maxHeaderSize: 128 * 1024 });
  let current: IncomingMessage | undefined;
  const onRequest = (request: IncomingMessage) => {
    current = request;
    requests.push(Object.assign(readRequest(request), { headEnd: offset }));
  };
  for (const event of ["request", "checkContinue", "checkExpectation"]) server.on(event, onRequest);
  server.on("clientError", () => (invalid = true));
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  server.emit("connection", socket);
  for (const [piece] of bytes.matchAll(/\d{1000,}(?=\d{9})|[^]/g)) {
    offset += piece.length;
    if (!invalid && !socket.destroyed) socket.emit("data", Buffer.from(piece, "latin1"));
    // Let a whole request be read to its end, before what follows can make the server drop it.
    if (current?.complete) await yieldTimes(1).then(() => (current = undefined));
    if (socket.isPaused()) await progress(() => !socket.isPaused(), "Node's server to read on");
  }
  await yieldTimes(2);
  socket.destroy();
  return { requests, invalid };
}

const HEAD = /^HTTP\/1\.1 (\d{3}) [\t -~\x80-\xff]*\r\n((?:[\w!#$%&'*+.^`|~-]+: [\t -~\x80-\xff]*\r\n)*)\r\n/;

/** Reads the final responses. It takes nothing but the clean form, and stops where the text does. */
function parseResponses(text: string, requests: Sent[]) {
  const responses: Response[] = [];
  for (let rest = text; rest.includes("\r\n\r\n");) {
    const [head, code, fields = ""] =
      HEAD.exec(rest) ?? assert.fail(`not a clean head: ${JSON.stringify(rest.slice(0, 300))}`);
    const values = (name: string, lines = fields) =>
      Array.from(lines.matchAll(new RegExp(`^${name}: (.*)\r$`, "gim")), ([, value]) => value!);
    rest = rest.slice(head.length);
    const status = Number(code);
    if (status < 200 && status !== 101) continue;
    const [length, chunked] = [values("content-length"), values("transfer-encoding")];
    assert(length.length + chunked.length <= 1, "an answer has two framings");
    const last = status === 101 || values("connection").includes("close");
    const response: Response = {
      status,
      app: values("x-app")[0],
      viaHttp2: values("x-http2").length > 0,
      body: "",
      trailer: undefined,
      complete: true,
      last,
    };
    const method = requests[responses.length]?.method;
    responses.push(response);
    if (status !== 101 && (method === "HEAD" || status === 204 || status === 304)) continue;
    if (status === 101 || chunked.length === 0) {
      const size = status === 101 || length.length === 0 ? rest.length : Number(length[0]);
      [response.body, response.complete, rest] = [rest.slice(0, size), rest.length >= size, rest.slice(size)];
      continue;
    }
    for (response.complete = false; !response.complete;) {
      const [end, trailers] = /^0\r\n((?:.+\r\n)*)\r\n/.exec(rest) ?? [];
      const [line, hex] = /^([1-9a-f][\da-f]*)\r\n/.exec(rest) ?? [];
      if (end !== undefined) {
        [response.trailer, response.complete, rest] = [
          values("x-sum", trailers)[0],
          true,
          rest.slice(end.length),
        ];
      } else if (line !== undefined && rest.length >= line.length + parseInt(hex!, 16) + 2) {
        const after = line.length + parseInt(hex!, 16);
        assert.equal(rest.slice(after, after + 2), "\r\n", "a chunk is longer than it says");
        [response.body, rest] = [response.body + rest.slice(line.length, after), rest.slice(after + 2)];
      } else {
        return responses;
      }
    }
  }
  return responses;
}
