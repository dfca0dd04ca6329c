import { DURATION_HINT, parseDuration } from "./duration.ts";
import type { Problem } from "./meta.ts";

/** A fault in a user's spec. Retrying cannot fix it. */
export class SpecError extends Error {
  constructor(field: string, remedy: string) {
    super(`${field}: ${remedy}`);
  }

  get problem(): Problem {
    return { reason: "InvalidSpec", message: this.message };
  }
}

/** Lets each part of a spec fail alone, and keeps the first fault. */
export class Faults {
  first: Problem | undefined;

  attempt<Part>(parse: () => Part, fallback: Part): Part {
    try {
      return parse();
    } catch (error) {
      if (!(error instanceof SpecError)) throw error;
      this.first ??= error.problem;
      return fallback;
    }
  }
}

export function annotationField(name: string): string {
  return `metadata.annotations[${name}]`;
}

/** Shows a user's text in a message, cut to a readable length. */
export function quote(value: string): string {
  return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
}

export function specDuration(field: string, spelled: string | undefined): number | undefined {
  if (spelled === undefined || spelled.trim() === "") return undefined;
  const ms = parseDuration(spelled);
  if (ms === undefined) throw new SpecError(field, `${quote(spelled)} is not valid; ${DURATION_HINT}`);
  return ms;
}
