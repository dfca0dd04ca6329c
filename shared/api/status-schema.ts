import * as z from "zod";

/** Standard Kubernetes conditions, for the generated CRDs. */
export const conditionsSchema = z
  .array(
    z.object({
      type: z.string().max(316),
      status: z.enum(["True", "False", "Unknown"]),
      reason: z.string().min(1).max(1024),
      message: z.string().max(32768),
      lastTransitionTime: z.string().meta({ format: "date-time" }),
      observedGeneration: z.int().min(0).optional(),
    }),
  )
  .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] })
  .optional();
