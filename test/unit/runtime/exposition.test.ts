import { expect, test } from "@jest/globals";
import { Metrics } from "../../../shared/runtime/metrics.ts";

const spec = { name: "things", help: 'A \\ "help"\ntext.', labelNames: ["who"] };
const labels = { who: 'a"b\\c\nd' };
const linesOf = async (metrics: Metrics) => (await metrics.render()).split("\n").filter(Boolean);

test.each([1.5, 0, Infinity, -Infinity])(
  "a collected gauge of %d reads as prom-client writes it",
  async (value) => {
    const [collected, reference] = [new Metrics("s"), new Metrics("s")];
    collected.collected("gauge", spec, () => [{ labels, value }]);
    reference.gauge(spec).set(labels, value);
    expect(await linesOf(collected)).toEqual(await linesOf(reference));
  },
);

test("a collected histogram has cumulative buckets, a sum and a count", async () => {
  const metrics = new Metrics("s");
  const value = { counts: [1, 2, 4], count: 7, sum: 40.5 };
  metrics.collectedHistogram({ ...spec, buckets: [0.5, 1] }, () => [{ labels: { who: "a" }, value }]);
  expect((await linesOf(metrics)).slice(1)).toEqual([
    "# TYPE things histogram",
    'things_bucket{le="0.5",who="a",shard="s"} 1',
    'things_bucket{le="1",who="a",shard="s"} 3',
    'things_bucket{le="+Inf",who="a",shard="s"} 7',
    'things_sum{who="a",shard="s"} 40.5',
    'things_count{who="a",shard="s"} 7',
  ]);
});

test("other work runs during a scrape of many series", async () => {
  const metrics = new Metrics("s");
  metrics.collected("counter", spec, () =>
    Array.from({ length: 30_000 }, (_, who) => ({ labels: { who }, value: 1 })),
  );
  let [iterations, scraping] = [0, true];
  const count = (): unknown => scraping && setImmediate(count, iterations++);
  count();
  expect(await linesOf(metrics).finally(() => (scraping = false))).toHaveLength(30_002);
  expect(iterations).toBeGreaterThan(5);
});
