/** The Environment resource: workloads that sleep and wake together, and the route objects that wake them. */
import * as z from "zod";
import type { KubeObject } from "./meta.ts";
import { conditionsSchema } from "./status-schema.ts";

export const MAX_WORKLOADS = 64;
export const MAX_ROUTES = 64;
const MAX_WINDOWS = 16;

const name = z.string().min(1).max(253);
const count = z.int32().min(0);

const windows = z
  .array(
    z.object({
      days: z
        .string()
        .max(128)
        .optional()
        .describe('The days on which it begins, such as "Mon-Fri" or "Sat,Sun". If unset, every day.'),
      from: z.string().max(16).describe('A time of day, such as "08:00".'),
      to: z.string().max(16).describe('Up to "24:00". A time before `from` is on the next day.'),
    }),
  )
  .max(MAX_WINDOWS)
  .optional();

export const environmentSpec = z.object({
  routes: z
    .array(name)
    .max(MAX_ROUTES)
    .optional()
    .describe("Route objects of this namespace whose traffic wakes it and keeps it awake."),
  idleAfter: z
    .string()
    .max(64)
    .optional()
    .describe("How long after the last request it sleeps. If unset, the routes' longest scaledownPeriod."),
  workloads: z
    .array(
      z.object({
        apiVersion: name.optional().describe("If unset, apps/v1."),
        kind: name.optional().describe("If unset, Deployment."),
        name,
        service: name
          .optional()
          .describe("It is ready when this Service has a ready endpoint. If unset, it is not waited for."),
        replicas: count
          .min(1)
          .optional()
          .describe("The count that it wakes to. If unset, the count that it had."),
        after: z
          .array(name)
          .max(MAX_WORKLOADS)
          .optional()
          .describe("Workloads that must be ready before it starts, and that stop after it."),
      }),
    )
    .min(1)
    .max(MAX_WORKLOADS),
  schedule: z
    .object({
      timeZone: z.string().max(64).describe("An IANA name, such as Europe/Berlin."),
      awake: windows.describe("When it is up, whatever the traffic. These win where the two overlap."),
      asleep: windows.describe("When it is down, and requests get 503."),
    })
    .optional(),
});

export const APP_STATES = ["Asleep", "Waking", "Awake", "Sleeping", "Paused"] as const;

export const environmentStatus = z.object({
  conditions: conditionsSchema,
  state: z.enum(APP_STATES).optional(),
  since: z.string().meta({ format: "date-time" }).optional().describe("When it entered that state."),
  savedReplicas: z
    .array(z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), replicas: count }))
    .optional()
    .describe("The counts that workloads had before they were put to sleep. They go once it is awake."),
  neverReady: z.array(z.string()).optional().describe("The workloads that a wake-up has long waited for."),
  usualWakeSeconds: count.optional().describe("A moving average of how long its wake-ups took."),
});

export type EnvironmentSpec = z.input<typeof environmentSpec>;
export type EnvironmentStatus = z.input<typeof environmentStatus>;
export type SavedReplicas = NonNullable<EnvironmentStatus["savedReplicas"]>[number];

export interface EnvironmentResource extends KubeObject {
  spec?: EnvironmentSpec;
  status?: EnvironmentStatus;
}
