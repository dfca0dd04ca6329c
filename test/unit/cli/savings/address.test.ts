import { expect, test } from "@jest/globals";
import { describeAddress, parseAddress } from "../../../../services/cli/savings/address.ts";
import { serviceAddress } from "../../../../services/cli/savings/find-prometheus.ts";

test.each([
  [" Monitoring/Prometheus:9090 ", "service", "monitoring/prometheus:9090"],
  ["mimir/https:query:web/prometheus/", "service", "mimir/https:query:web/prometheus"],
  ["localhost:9090", "url", "http://localhost:9090"],
  ["HTTPS://me:s3cret@metrics.example.com/prom/", "url", "https://metrics.example.com/prom"],
])("%j is an address", (text, via, description) => {
  const address = parseAddress(text)!;
  expect([address.via, describeAddress(address)]).toEqual([via, description]);
});

test.each(["", "prometheus", "monitoring/prometheus", "a/b:1/../../secrets", "file:///x", "http://a/?q=1"])(
  "%j is none",
  (text) => {
    expect(parseAddress(text)).toBeUndefined();
  },
);

test.each([
  ["http://prometheus:9090", "home/prometheus:9090"],
  ["http://prometheus.monitoring", "monitoring/prometheus:80"],
  ["https://query.thanos.svc.cluster.local./prom/", "thanos/https:query:443/prom"],
  ["https://metrics.example.com", undefined],
  ["http://10.0.0.1:9090", undefined],
])("a shard's URL %s is the Service %s", (url, description) => {
  const address = serviceAddress(new URL(url), "home");
  expect(address && describeAddress(address)).toBe(description);
});
