/** Starts the proxy and its apps, and has the checks that apply to both kinds of client. */
import assert from "node:assert/strict";
import { startRig } from "../component/interceptor/support/rig.ts";
import { answerTo, bodyOf, h2cApp, http1App, isCutShort, type Received, type Script } from "./apps.ts";
import type { Answer } from "./cases.ts";
import { progress, splittingRelay, yieldTimes } from "./wire.ts";

/** A final response as a client read it. */
export interface Outcome {
  status: number;
  /** The id of the request that the app says it answers. Undefined if the answer is the proxy's. */
  app: string | undefined;
  /** Whether it is the HTTP/2 app's. */
  viaHttp2: boolean;
  body: string;
  trailer: string | undefined;
  complete: boolean;
}

export type Harness = Awaited<ReturnType<typeof startHarness>>;

/** `seen` counts what the cases led to, so that a run can show that it reached each kind of outcome. */
export async function startHarness(seen: Record<string, number>) {
  const rig = await startRig();
  const script: Script = { answers: [], received: [], errors: [] };
  const [http1, http2] = await Promise.all([http1App(script), h2cApp(script)]);
  const route = rig.app("app", []);
  let pieces: number[] = [];
  let waking = Promise.resolve();
  const counted = () =>
    [route.stats, rig.server.telemetry.unrouted]
      .flatMap(({ requests }) => [...(requests?.values() ?? [])])
      .reduce((sum, { durations }) => sum + durations.count, 0);
  let countedBefore = 0;
  const note = (what: string) => void (seen[what] = (seen[what] ?? 0) + 1);

  return {
    port: rig.port,
    relay: await splittingRelay(rig.port, () => pieces),
    script,
    note,

    begin(answers: Answer[], surroundings: { appSpeaksHttp2: boolean; coldFor: number; pieces: number[] }) {
      Object.assign(script, { answers, received: [], errors: [] });
      countedBefore = counted();
      pieces = surroundings.pieces;
      rig.service("app", surroundings.appSpeaksHttp2 ? { appProtocol: "kubernetes.io/h2c" } : {});
      waking = yieldTimes(surroundings.coldFor).then(() =>
        rig.pods("app", [surroundings.appSpeaksHttp2 ? http2 : http1]),
      );
    },

    /** Waits until nothing of the case is left, and returns how many requests the proxy counted for it. */
    async end() {
      await waking;
      await progress(() => rig.server.listeners.http.connections === 0, "the client's connection to close");
      await progress(() => route.load.allOpen + route.load.allHeld === 0, "requests to end");
      rig.pods("app", []);
      await progress(() => rig.server.memory.used === 0, "all memory to be given back");
      // After its own GOAWAY, Node's server does not notice that its client has gone.
      for (const socket of http2.sockets) socket.destroy();
      await progress(() => http1.sockets.size + http2.sockets.size === 0, "connections to the app to close");
      assert.deepEqual(script.errors, [], "the app was sent invalid HTTP");
      return counted() - countedBefore;
    },

    /** Checks an answer against what the app was told to say to that request. */
    checkOutcome(outcome: Outcome, request: Received) {
      const answer = answerTo(request, script.answers);
      const { app, viaHttp2, status, body, complete } = outcome;
      note(!complete ? "broken off" : app === undefined ? `own ${status}` : "forwarded");
      if (answer.fault === "damaged" && !viaHttp2) return;
      assert.notEqual(status, 418, "a second answer reached a client");
      if (app === undefined) return;
      assert.equal(app, request.fields["x-id"] ?? "", "the answer is another request's");
      assert.equal(status, viaHttp2 ? Math.min(answer.status, 599) : answer.status);
      if (!complete) return;
      assert(!isCutShort(answer, request.method), "an answer that was cut short looks complete");
      assert(
        body === bodyOf(answer, request.method),
        `the body changed: ${JSON.stringify(body.slice(0, 99))}`,
      );
    },

    /** Whether the app is told to give this request a whole answer. */
    isAnswered(request: Received) {
      const answer = answerTo(request, script.answers);
      return answer.fault !== "hangs up" && answer.fault !== "damaged" && !isCutShort(answer, request.method);
    },
  };
}

/** Whether the app's request is the client's, or the start of it. */
export function agrees(got: Received, sent: Received) {
  // Only a Connection field can take one of ours away.
  const fieldsAgree = Object.entries(got.fields).every(([name, value]) => sent.fields[name] === value);
  const target = sent.target.replace(/^https?:\/\/[^/?]*\/?/i, "/");
  if (got.method !== sent.method || got.target !== target || !fieldsAgree) return false;
  if (!got.complete) return sent.body.startsWith(got.body);
  return sent.complete && got.body === sent.body && got.trailers["x-sum"] === sent.trailers["x-sum"];
}
