/** One HTTP/2 connection with several streams at once, some of which are cancelled. */
import assert from "node:assert/strict";
import { type ClientHttp2Session, connect } from "node:http2";
import { answerTo, type Received } from "./apps.ts";
import type { Http2Case } from "./cases.ts";
import { agrees, type Outcome, type Harness } from "./harness.ts";
import { progress, yieldTimes } from "./wire.ts";

export async function tryHttp2(harness: Harness, scenario: Http2Case) {
  const answers = scenario.streams.map(({ request }) => request.answer);
  harness.begin(answers, scenario);
  const session = connect(`http://127.0.0.1:${harness.relay.port}`).on("error", () => {});
  const calls = scenario.streams.map((stream, id) => call(session, stream, id));
  let survived = false;
  try {
    await progress(() => calls.every(({ closed }) => closed), "every stream to close");
    survived = !session.closed && !session.destroyed;
  } finally {
    session.destroy();
  }
  const counted = await harness.end();

  assert(survived, "one stream ended the connection that others share");
  const undamaged = answers.every(({ fault }) => fault !== "damaged");
  // A GOAWAY refuses the streams behind it, and one that has sent a large body cannot go again.
  const goAways = scenario.appSpeaksHttp2 && answers.some(({ fault }) => fault === "goes away");
  const crowded = goAways && (calls.length > 3 || calls.some(({ sent }) => sent.body.length > 1000));
  for (const { sent, outcome, cancelled, host } of calls) {
    if (cancelled) continue;
    if (outcome !== undefined) harness.checkOutcome(outcome, sent);
    if (host !== "app.test") assert.equal(outcome?.status, 404);
    else if (undamaged && !crowded && harness.isAnswered(sent)) {
      assert(outcome?.complete && outcome.app !== undefined, `a good request got ${JSON.stringify(outcome)}`);
      const hasTrailers = outcome.body !== "" && answerTo(sent, answers).framing === "trailers";
      if (outcome.body !== "") assert.equal(outcome.trailer, hasTrailers ? "7" : undefined);
    }
  }
  for (const got of harness.script.received) {
    const { sent } = calls[Number(got.fields["x-id"])]!;
    assert(
      agrees(got, sent),
      `the app got a request that was not sent: ${JSON.stringify(got).slice(0, 300)}`,
    );
  }
  assert(counted <= calls.length, "a request was counted twice");
  assert(counted >= calls.filter(({ cancelled }) => !cancelled).length, "a request was not counted");
}

function call(
  session: ClientHttp2Session,
  { request, cancelsAfter }: Http2Case["streams"][number],
  id: number,
) {
  const { method, host, framing } = request;
  const bodyless = framing === "none" || method === "HEAD";
  const body = bodyless ? "" : request.body;
  const trailers: Received["trailers"] = framing === "trailers" && !bodyless ? { "x-sum": "7" } : {};
  const sent: Received = {
    method,
    target: `/${id}`,
    fields: { "x-id": `${id}` },
    body,
    trailers,
    complete: true,
  };
  const result = { sent, host, outcome: undefined as Outcome | undefined, cancelled: false, closed: false };

  const cancel = new AbortController();
  const length = framing === "length" ? { "content-length": body.length } : {};
  const stream = session.request(
    { ":method": method, ":authority": host, ":path": sent.target, ...sent.fields, ...length },
    { endStream: bodyless, waitForTrailers: !bodyless, signal: cancel.signal },
  );
  stream.on("error", () => {}).on("close", () => (result.closed = true));
  stream.on("wantTrailers", () => stream.closed || stream.sendTrailers(trailers));
  if (!bodyless) stream.end(body, "latin1");
  stream.on("response", (head) => {
    const outcome: Outcome = {
      status: head[":status"]!,
      app: head["x-app"] as string,
      viaHttp2: "x-http2" in head,
      body: "",
      trailer: undefined,
      complete: false,
    };
    result.outcome = outcome;
    stream.on("trailers", (fields) => (outcome.trailer = fields["x-sum"]));
    stream.on("data", (data) => (outcome.body += data.toString("latin1")));
    stream.on("end", () => (outcome.complete = !stream.rstCode));
  });
  if (cancelsAfter < Infinity) {
    void yieldTimes(cancelsAfter).then(() => {
      result.cancelled = !result.closed;
      cancel.abort();
    });
  }
  return result;
}
