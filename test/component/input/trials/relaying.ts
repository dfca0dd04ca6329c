/** What an interceptor remembers of the matches that have left its shard. */
import assert from "node:assert/strict";
import { Departure, Departures } from "../../../../services/interceptor/control/relay/departures.ts";
import { Relays } from "../../../../services/interceptor/control/relay/relays.ts";
import { makeMatch } from "../../../../shared/api/match.ts";
import { parseConfig } from "../../../../shared/config/load.ts";
import { Store } from "../../../../shared/kube/store.ts";
import { many, trial } from "./trial.ts";

const departure = (i: number, namespace = "store") =>
  new Departure({
    match: makeMatch(`h${i}.example.com`, "/", []),
    key: `HTTPScaledObject/${namespace}/app`,
    createdAt: 0,
    owner: "next",
    ageMs: 60_000,
  });

await trial("Memory for matches that have left", () => {
  const departures = new Departures(3_600_000);
  for (let i = 0; i < 30_000; i++) departures.add(departure(i));
  const kept = departures.values().toArray();
  assert.equal(Math.round(kept.reduce((sum, { bytes }) => sum + bytes, 0) / 1024 ** 2), 16);
  assert.equal(kept.at(-1)?.match.host, "h29999.example.com");
});

await trial("Namespaces watched for relaying", () => {
  let watches = 0;
  const cluster: any = {
    shard: "here",
    peers: () => [{ name: "next" }],
    namespaceLabels: () => undefined,
    addressOf: () => ({ host: "127.0.0.1", port: 1 }),
    watchObjects: () => (watches++, new Store()),
  };
  const settings = parseConfig("selector: {all: true}", "here").interceptor;
  const relays = new Relays(cluster, { settings } as any, undefined as any);
  const next = many(1000, (i) => relays.relayFor(departure(i, `n${i}`), false)?.hop?.to);
  assert.deepEqual([watches, next[255], next[256], next[999]], [256, undefined, "next", "next"]);
  relays.close();
});
