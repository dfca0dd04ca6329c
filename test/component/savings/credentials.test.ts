import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { afterAll, beforeAll, expect, test } from "@jest/globals";
import { parseAddress } from "../../../services/cli/savings/address.ts";
import { Prometheus } from "../../../services/cli/savings/prometheus.ts";
import { startPrometheus, type PrometheusServer } from "../../support/prometheus-server.ts";

const ACCEPTED = ["Bearer s3cret", `Basic ${btoa("me:p@ss")}`];
let prometheus: PrometheusServer;

/** Guards Prometheus under a path, as an ingress does. */
const guard = createServer(({ headers, url = "" }, response) => {
  if (!ACCEPTED.includes(headers.authorization ?? "")) return void response.writeHead(401).end();
  void fetch(prometheus.url + url.replace(/^\/prom/, "")).then(async (answer) =>
    response.end(await answer.text()),
  );
});

beforeAll(async () => {
  [prometheus] = await Promise.all([startPrometheus(), once(guard.listen(0, "127.0.0.1"), "listening")]);
});
afterAll(() => (guard.close(), prometheus?.stop()));

function ask(login: string, token?: string) {
  const address = parseAddress(`http://${login}127.0.0.1:${(guard.address() as AddressInfo).port}/prom/`)!;
  return new Prometheus(address, undefined as never, token).query("vector(7)", 0);
}

test("a token or a URL's password is sent, and a refusal names the flag", async () => {
  expect(await ask("", "s3cret")).toMatchObject([{ value: 7 }]);
  expect(await ask("me:p%40ss@")).toMatchObject([{ value: 7 }]);
  await expect(ask("", "wrong")).rejects.toThrow(/status 401; .*--prometheus-token-file/);
});
