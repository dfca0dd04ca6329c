import * as z from "zod";
import { duration, list, section, strictObject, text } from "./fields.ts";

export const NAME_PLACEHOLDERS = ["namespace", "service", "port", "portName", "route"] as const;

const PLACEHOLDER = NAME_PLACEHOLDERS.join("|");
const NAMES_HINT = `write a name with {route}, or with {namespace} and {service}, and optionally {port} or {portName}`;
const promql = z.string({ error: "write a PromQL expression" }).trim().min(1, "write a PromQL expression");

/** A name without the namespace would give a tenant the series of another. */
const seriesName = z
  .string({ error: NAMES_HINT })
  .trim()
  .refine(
    (name) =>
      new RegExp(String.raw`^([^{}]|\{(${PLACEHOLDER})\})+$`).test(name) &&
      (name.includes("{route}") || (name.includes("{namespace}") && name.includes("{service}"))),
    NAMES_HINT,
  );

const query = strictObject({
  requests: promql,
  age: promql,
  open: promql.optional(),
  rate: promql.optional(),
  concurrency: promql.optional(),
  names: list(seriesName),
});

/** PromQL for the traffic of all Services at once. docs/reference/front-services.md describes the fields. */
export type ActivityQuery = z.output<typeof query>;

export const activitySettings = section({
  prometheusUrl: text()
    .refine((url) => url === "" || (/^https?:\/\/[^@?#]+$/i.test(url) && URL.canParse(url)), {
      error: "write a URL without credentials or a query, such as http://prometheus.monitoring:9090",
    })
    .describe(
      "The Prometheus that tells of requests which go straight to an app behind its own front Service.",
    ),
  tokenFile: text().describe(
    "File in the scaler's pod with a bearer token for Prometheus. It is read for each query.",
  ),
  interval: duration("10s", { min: "1s" }).describe("How often each query in use is asked."),
  maxAge: duration("2m", { min: "2s" }).describe(
    "The age at which a query's data counts as missing. Keep it above the scrape interval plus `interval`.",
  ),
  queries: z
    .preprocess(
      (value) => value ?? {},
      z.record(z.string().regex(/^[a-z0-9][-a-z0-9]*$/), query, {
        error: 'write a map from names of lower-case letters, digits and "-" to queries',
      }),
    )
    .prefault({})
    .meta({ type: ["object", "null"], default: {} })
    .describe(
      "Queries by name, each with `requests`, `age` and optionally `open`, `rate`, `concurrency` and `names`. One replaces the preset of its name.",
    ),
}).refine(({ interval, maxAge }) => maxAge > interval, {
  path: ["maxAge"],
  error: "must be longer than scaling.activity.interval; raise it",
});

export type ActivitySettings = z.output<typeof activitySettings>;
