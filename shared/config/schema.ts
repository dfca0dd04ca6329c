/** One schema for a shard's Helm values and for its services' config file. */
import * as z from "zod";
import { LOG_LEVELS } from "../runtime/log.ts";
import { choice, duration, flag, integer, list, section, strictObject, text } from "./fields.ts";
import { gatewaySettings } from "./gateway.ts";
import { interceptorSettings } from "./interceptor.ts";
import { compactValues, controllerValues, interceptorValues, rootValues, scalerValues } from "./pods.ts";
import { redisSettings } from "./redis.ts";
import { scalingSettings } from "./scaling.ts";
import { allowedHostsSettings, dnsLabel, selectorSettings } from "./selection.ts";

/** Leaves room for `shardgate-<shard>-interceptor` within a DNS label. */
const MAX_SHARD_NAME = 40;

const shard = section({
  name: text()
    .refine((name) => name === "" || dnsLabel(MAX_SHARD_NAME).safeParse(name).success, {
      error: `write up to ${MAX_SHARD_NAME} lower-case letters, digits and "-", such as team-a`,
    })
    .meta({ pattern: `^([a-z0-9]([-a-z0-9]{0,${MAX_SHARD_NAME - 2}}[a-z0-9])?)?$` })
    .describe("Unique in the cluster. The chart defaults it to the release's name."),
  priority: integer(0, { min: -1_000_000, max: 1_000_000 }).describe(
    "Of the shards that select an object, the highest wins.",
  ),
  pool: text().describe("Tied shards of one pool share their objects by hash."),
  drain: flag(false).describe("Hand over every object and take no new ones."),
});

const handover = section({
  drainPeriod: duration("30s", { min: "1s" }).describe(
    "How long a moved object must see no request here before this shard lets go of it.",
  ),
  gracePeriod: duration("2m").describe("How long an object that no shard selects is still served."),
  failoverAfter: duration("60s", { min: "5s" }).describe(
    "How long a shard may be silent, or fail to claim an object, before it is passed over.",
  ),
  hookTimeout: duration("4m", { min: "1s" }).describe(
    "How long an upgrade or uninstall waits for objects to leave. Keep it below Helm's `--timeout`.",
  ),
});

const frontServices = section({
  enabled: flag(false).describe(
    "Let route objects put the interceptors behind a Service. This grants the controller writing EndpointSlices.",
  ),
  propagationDelay: duration("5s", { min: "100ms" }).describe(
    "How long gateways and kube-proxy get to learn of the interceptors before an app behind its own Service sleeps.",
  ),
  portQuarantine: duration("1h", { min: "1s" }).describe(
    "How long an interceptor port stays unused before another Service gets it.",
  ),
});

const controller = {
  concurrency: integer(8, { min: 1, max: 256 }).describe(
    "Reconciles that one replica runs at a time. With more, a backlog slows the API server for everyone.",
  ),
  resyncPeriod: duration("10m", { min: "1s" }).describe("How often every object is checked without a cause."),
  excludeFromChildren: list(z.string().trim().min(1)).describe(
    "Label and annotation keys that do not pass to children, besides the built-in ones. A final `*` matches any ending.",
  ),
};

export const configSchema = strictObject({
  shard,
  profile: choice(["separate", "compact"]).describe(
    "`separate` gives the controller, the interceptor and the scaler a Deployment each. `compact` runs all three in one process.",
  ),
  selector: selectorSettings,
  allowedHosts: allowedHostsSettings.describe(
    "Hosts that objects may use; empty allows any. An entry is a host or wildcard, which may contain `{namespace}`, or `{host, namespaces}`.",
  ),
  gateway: gatewaySettings,
  frontServices,
  handover,
  scaling: section(scalingSettings.shape),
  redis: redisSettings,
  leaderElection: section({
    leaseDuration: duration("6s", { min: "2s" }).describe(
      "How long after a leader's last renewal another controller replica takes over. The scaler's lease is 2.5 times as long.",
    ),
  }),
  log: section({ level: choice(LOG_LEVELS).describe("Least severe level that is logged.") }),
  controller: section({ ...controller, ...controllerValues }),
  interceptor: section({ ...interceptorSettings.shape, ...interceptorValues }),
  scaler: section(scalerValues),
  compact: section(compactValues),
  ...rootValues,
}).refine(({ handover, leaderElection }) => handover.failoverAfter > leaderElection.leaseDuration, {
  path: ["handover", "failoverAfter"],
  error:
    "must be longer than leaderElection.leaseDuration, or a change of leader would look like a dead shard; raise it",
});

export type Config = z.output<typeof configSchema>;
