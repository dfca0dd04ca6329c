import * as z from "zod";
import { activitySettings } from "./activity.ts";
import { choice, duration, flag, integer, list, strictObject, text } from "./fields.ts";
import { dnsLabel } from "./selection.ts";

const workloadKind = strictObject({
  apiGroup: z
    .string()
    .regex(
      /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$/,
      "write an API group without its version, such as argoproj.io",
    ),
  resource: z.string().regex(/^[a-z][-a-z0-9]*$/, "write a plural in lower case, such as rollouts"),
});

export const scalingSettings = strictObject({
  mode: choice(["native", "keda"]).describe(
    "Who writes replicas: the shard's scaler, or KEDA through a generated ScaledObject.",
  ),
  stableWindow: duration("60s", { min: "1s" }).describe(
    "Time over which concurrency is averaged, and the least time between scaling up and scaling down.",
  ),
  panicWindow: duration("6s", { min: "1s" }).describe("The short average that detects a burst."),
  panicThreshold: integer(200, { min: 110, max: 1000 }).describe(
    "Load over the panic window, as a percentage of capacity, at which the scaler follows that window.",
  ),
  contestBackoff: duration("10m", { min: "1s" }).describe(
    "How long the scaler only wakes a workload whose replicas someone else keeps resetting.",
  ),
  neverReadyAfter: duration("2m", { min: "1s" }).describe(
    "How long an app may have replicas but no ready pod before that is reported.",
  ),
  startTimeout: duration("10m", { min: "1s" }).describe(
    "How long after its last request an app may take to get a ready pod. Its idle period begins then at the latest.",
  ),
  stopTimeout: duration("30s", { min: "1s" }).describe(
    "In an Environment: the longest wait for a workload's pods to stop, before those that it needs are put to sleep.",
  ),
  scaleInTimeout: duration("5m").describe(
    "The longest that lowering a count waits for requests which it could cut. 0s never waits.",
  ),
  longRequest: duration("2s", { min: "1s" }).describe(
    "The age from which a request may not finish in a stopping pod. Keep it a second or two below your apps' grace periods.",
  ),
  chooseVictims: flag(false).describe(
    "Drain a Deployment's least busy pods and have those removed. Grants the scaler patch on Pods, for their deletion cost.",
  ),
  wakeOnRelease: flag(true).describe(
    "Give a sleeping workload one replica when its route object is deleted or no shard selects it.",
  ),
  addOnInterceptors: text()
    .refine((name) => name === "" || dnsLabel(63).safeParse(name).success, {
      error:
        "write the bare name of a Service in the shard's namespace, such as keda-add-ons-http-interceptor-admin",
    })
    .meta({ pattern: "^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?$" })
    .describe(
      "During a migration: the admin Service of the KEDA HTTP add-on's interceptors, in the shard's namespace. Their traffic counts too.",
    ),
  activity: activitySettings,
  extraWorkloads: list(workloadKind).describe(
    "Kinds with a /scale subresource to grant besides Deployments and StatefulSets, as {apiGroup, resource}.",
  ),
});

export type ScalingSettings = z.output<typeof scalingSettings>;
