/** The streams from an interceptor to a scaler, and from a scaler to KEDA. */
import assert from "node:assert/strict";
import { once } from "node:events";
import { mock } from "node:test";
import { status } from "@grpc/grpc-js";
import { LoadReporter } from "../../../../services/interceptor/stats/load-reporter.ts";
import { externalScalerDefinition } from "../../../../services/scaler/keda/grpc.ts";
import { serveKeda } from "../../../../services/scaler/keda/server.ts";
import { KedaService } from "../../../../services/scaler/keda/service.ts";
import { LoadDecoder, REPORT_INTERVAL_MS } from "../../../../shared/protocol/load-stream.ts";
import { httpApp } from "../../interceptor/support/apps.ts";
import { http2Session, raw } from "../../interceptor/support/clients.ts";
import { cleanUp, until } from "../../interceptor/support/lifetime.ts";
import { edge, many, trial } from "./trial.ts";

const stop = new AbortController();

await edge("A line of the load stream", [4096, 5e7], /more than 4096/, (n) => [
  ...new LoadDecoder().decode(" ".repeat(n)),
]);

await trial("Unread load reports for one scaler", async () => {
  mock.timers.enable({ apis: ["setInterval"] });
  const meter = new LoadReporter(stop.signal);
  const { port, server } = await httpApp((_, response) => meter.serve(response));
  raw(port, "GET /load HTTP/1.1\r\nHost: a\r\n\r\n").socket.pause();
  const [, response] = await once(server, "request");
  for (let i = 0; i < 1000; i++) meter.route(`HTTPScaledObject/store/${i}`).arrive();
  let backlog = 0;
  for (let reports = 0; reports < 1000 && !response.destroyed; reports++) {
    backlog = response.writableLength;
    mock.timers.tick(REPORT_INTERVAL_MS);
  }
  mock.timers.reset();
  assert.deepEqual([response.destroyed, Math.floor(backlog / 2 ** 20)], [true, 16]);
});

await trial("Open gRPC streams", async () => {
  const service = new KedaService(
    { snapshot: () => undefined, totalOpen: () => 0 },
    { stableWindow: 1, panicWindow: 1 },
  );
  const session = http2Session(await serveKeda(service, { host: "127.0.0.1", port: 0 }, stop.signal), {
    maxSessionMemory: 100,
  });
  const { path, requestSerialize } = externalScalerDefinition().StreamIsActive!;
  const message = requestSerialize({ name: "a", namespace: "b", metadata: { httpScaledObject: "c" } });
  const frame = Buffer.concat([Buffer.from([0, 0, 0, 0, message.length]), message]);
  const open = () =>
    session
      .request({ ":method": "POST", ":path": path, "content-type": "application/grpc", te: "trailers" })
      .on("error", () => {})
      .end(frame);
  for (let wanted = 500; wanted <= 20_000; wanted += 500) {
    many(500, open);
    await until(() => service.openStreams === wanted);
  }
  const [answer] = await once(open(), "response");
  assert.equal(Number(answer["grpc-status"]), status.RESOURCE_EXHAUSTED);
});
await cleanUp();
stop.abort();
