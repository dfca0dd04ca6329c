/** The annotations that `shardgate wake` and `shardgate sleep` write, on a route object or an Environment. */
import { Temporal } from "temporal-polyfill";
import type { KubeObject } from "./meta.ts";
import type { Goal } from "./schedule.ts";
import { annotationField, quote, SpecError } from "./spec-error.ts";

export const COMMAND_ANNOTATIONS = {
  awake: "shardgate.dev/awake-until",
  asleep: "shardgate.dev/asleep-until",
} as const satisfies Record<Goal, string>;

export interface Command {
  readonly goal: Goal;
  /** Unix time in milliseconds. It may have passed. */
  readonly until: number;
}

export function parseCommands({ metadata }: KubeObject): Command[] {
  return (["awake", "asleep"] as const).flatMap((goal) => {
    const text = metadata.annotations?.[COMMAND_ANNOTATIONS[goal]]?.trim();
    if (!text) return [];
    try {
      return { goal, until: Temporal.Instant.from(text).epochMilliseconds };
    } catch {
      const remedy = `${quote(text)} is not a time with a zone; write one such as 2030-01-31T18:00:00Z`;
      throw new SpecError(annotationField(COMMAND_ANNOTATIONS[goal]), remedy);
    }
  });
}
