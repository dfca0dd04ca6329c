/** The Shard resource: what one shard publishes so that all can work out who should own what. */
import * as z from "zod";
import {
  parseLabelSelector,
  SelectorError,
  type LabelSelector,
  type LabelSelectorSpec,
} from "./label-selector.ts";
import type { KubeObject } from "./meta.ts";
import { conditionsSchema } from "./status-schema.ts";

const labelSelector = z
  .custom<LabelSelectorSpec>()
  .meta({ "x-kubernetes-preserve-unknown-fields": true })
  .optional();

export const shardSpec = z.object({
  selector: z
    .object({
      all: z.boolean().optional(),
      namespaces: z.array(z.string()).optional(),
      namespaceSelector: labelSelector,
      labels: labelSelector,
      annotations: labelSelector,
    })
    .describe(
      "Which route objects the shard takes. Each part is a kubectl-style string, or matchLabels and matchExpressions.",
    ),
  priority: z.int32().default(0).describe("Of the shards that select an object, the highest wins."),
  pool: z.string().optional().describe("Tied shards of one pool share their objects."),
  drain: z.boolean().optional().describe("Hands over every object and takes no new ones."),
  proxy: z
    .object({ namespace: z.string(), service: z.string() })
    .describe("The Service in front of the interceptors."),
});

export const shardStatus = z.object({
  conditions: conditionsSchema,
  selector: z.string().optional().describe("The selector in force, on one line."),
  owned: z.int32().optional().describe("Route objects that the shard owns."),
  departing: z
    .int32()
    .optional()
    .describe("Objects that it still serves although it is drained or no longer selects them."),
  health: z.string().optional().describe("Healthy, or the reason of the most pressing condition."),
  deadPeers: z
    .array(z.string())
    .optional()
    .describe("Other shards whose controller has stopped renewing its Lease."),
  frontServices: z
    .int32()
    .optional()
    .describe("Service ports behind which the shard keeps an EndpointSlice."),
  freeFrontPorts: z
    .string()
    .optional()
    .describe("Ranges of interceptor ports to which no gateway or kube-proxy can still be sending."),
});

export type ShardSpec = z.input<typeof shardSpec>;
export type SelectorSpec = ShardSpec["selector"];
export type ShardStatus = z.input<typeof shardStatus>;

export interface Shard extends KubeObject {
  spec: ShardSpec;
  status?: ShardStatus;
}

/** The value of the next-selector annotation. It counts only until Helm's upgrade moves the Shard to another generation. */
export interface NextSelector {
  readonly generation: number;
  readonly selector: SelectorSpec;
}

/** Which objects a shard takes. All parts must match; an absent part matches everything. */
export interface Selector {
  readonly namespaces?: readonly string[] | undefined;
  readonly namespaceSelector?: LabelSelector | undefined;
  readonly labels?: LabelSelector | undefined;
  readonly annotations?: LabelSelector | undefined;
}

export function parseSelector(spec: SelectorSpec): Selector {
  const { all, namespaces, namespaceSelector, labels, annotations } = spec;
  if (!all && [namespaces, namespaceSelector, labels, annotations].every((part) => part === undefined)) {
    throw new SelectorError(
      "is empty; set namespaces, namespaceSelector, labels or annotations, or all: true to take the whole cluster",
    );
  }
  return {
    namespaces: namespaces && [...new Set(namespaces.map((name) => name.trim().toLowerCase()))].sort(),
    namespaceSelector: namespaceSelector === undefined ? undefined : parseLabelSelector(namespaceSelector),
    labels: labels === undefined ? undefined : parseLabelSelector(labels),
    annotations: annotations === undefined ? undefined : parseLabelSelector(annotations, "annotations"),
  };
}
