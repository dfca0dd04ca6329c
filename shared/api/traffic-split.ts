/** The TrafficSplit resource: weights and mirrors between route objects of one namespace. */
import * as z from "zod";
import type { KubeObject } from "./meta.ts";
import { conditionsSchema } from "./status-schema.ts";

/** Each member takes at most one backendRef or filter, and the Gateway API allows 16 of either in a rule. */
const MAX_BACKENDS = 16;
const MAX_MIRRORS = 8;

const kind = z.enum(["HTTPScaledObject", "InterceptorRoute"]);
const member = {
  name: z.string().min(1).max(253).describe("A route object of this namespace."),
  kind: kind.optional().describe("If unset, an InterceptorRoute of that name, else an HTTPScaledObject."),
};
const weight = z.int32().min(0).max(1_000_000);
const percent = z.int32().min(0).max(100);

export const trafficSplitSpec = z.object({
  backends: z
    .array(
      z.object({
        ...member,
        weight: weight.default(1).describe("Its share is its weight over the sum of all."),
      }),
    )
    .min(1)
    .max(MAX_BACKENDS)
    .describe("Who answers. The split serves the hosts and paths of the first."),
  mirrors: z
    .array(
      z.object({
        ...member,
        percent: percent.default(100).describe("Share of the requests that is copied."),
      }),
    )
    .max(MAX_MIRRORS)
    .optional()
    .describe("Who gets copies. Their answers are discarded."),
});

export const trafficSplitStatus = z.object({
  conditions: conditionsSchema,
  accepted: z
    .object({
      backends: z.array(z.object({ name: z.string(), kind, weight })),
      mirrors: z.array(z.object({ name: z.string(), kind, percent })),
      mirrorBy: z.enum(["interceptor", "gateway"]),
    })
    .optional()
    .describe("The last valid spec. Traffic follows this, so a faulty edit changes nothing."),
  published: z.string().optional().describe("Set once the first backend's HTTPRoute carries the split."),
  summary: z.string().optional().describe("The accepted weights, on one line."),
});

export type TrafficSplitStatus = z.input<typeof trafficSplitStatus>;
export type AcceptedSplit = NonNullable<TrafficSplitStatus["accepted"]>;

export interface TrafficSplit extends KubeObject {
  spec?: z.input<typeof trafficSplitSpec>;
  status?: TrafficSplitStatus;
}
