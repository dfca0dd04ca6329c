/**
 * Building blocks of the configuration schema. Each accepts the spellings that people use in YAML (quoted
 * numbers, an empty section) and tells the generated JSON Schema so, for Helm to accept the same.
 */
import * as z from "zod";
import { DURATION_HINT, parseDuration } from "../api/duration.ts";

/** It admits a number without a unit, for the chart to refuse in better words than Helm's. */
export const DURATION_PATTERN = String.raw`^\s*([0-9.]+|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*([nNuUmM]?[sS]|[mMhH])\s*)+)\s*$`;

/** Parses a Go duration, such as `1m30s`, to milliseconds. */
export function duration(fallback: string, { min = "0" }: { min?: string } = {}): z.ZodType<number> {
  const minMs = parseDuration(min) ?? 0;
  return z
    .preprocess(
      (value) => (value === 0 ? "0" : value),
      z.string({ error: DURATION_HINT }).transform((spelled, context) => {
        const ms = parseDuration(spelled);
        if (ms !== undefined && ms >= minMs) return ms;
        context.addIssue(ms === undefined ? DURATION_HINT : `set it to ${min} or more`);
        return z.NEVER;
      }),
    )
    .prefault(fallback)
    .meta({
      type: ["string", "number"],
      pattern: DURATION_PATTERN,
      minimum: 0,
      default: fallback,
    });
}

export function integer(
  fallback: number,
  { min = 0, max = 2 ** 31 - 1 }: { min?: number; max?: number } = {},
): z.ZodType<number> {
  const error = `write a whole number from ${min} to ${max}`;
  return z
    .preprocess(
      (value) => (typeof value === "string" && /^\s*-?\d+\s*$/.test(value) ? Number(value) : value),
      z.int({ error }).min(min, { error }).max(max, { error }),
    )
    .prefault(fallback)
    .meta({ type: ["integer", "string"], pattern: String.raw`^\s*-?[0-9]+\s*$`, default: fallback });
}

/** Helm templates take the string "false" for true, so the JSON Schema admits only real booleans. */
export function flag(fallback: boolean): z.ZodType<boolean> {
  return z
    .preprocess(
      (value) =>
        typeof value === "string" && /^\s*(true|false)\s*$/i.test(value) ? /true/i.test(value) : value,
      z.boolean({ error: "write true or false" }),
    )
    .prefault(fallback)
    .meta({ default: fallback });
}

export function text(fallback = ""): z.ZodType<string> {
  return z
    .preprocess((value) => value ?? fallback, z.string({ error: "write text, in quotes" }).trim())
    .prefault(fallback)
    .meta({ type: ["string", "null"], default: fallback });
}

/** One of a few words, in any letter case. The first is the default. */
export function choice<const Word extends string>(words: readonly [Word, ...Word[]]): z.ZodType<Word> {
  const canonical = (value: unknown): unknown =>
    words.find((word) => typeof value === "string" && word.toLowerCase() === value.trim().toLowerCase()) ??
    value;
  return z
    .preprocess(canonical, z.enum(words, { error: `write one of: ${words.join(", ")}` }))
    .prefault(words[0])
    .meta({ default: words[0] });
}

export function list<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z
    .preprocess((value) => value ?? [], z.array(item, { error: "write a list, such as [a, b]" }))
    .prefault([])
    .meta({ type: ["array", "null"], default: [] });
}

export function stringMap(): z.ZodType<Record<string, string>> {
  return z
    .preprocess((value) => value ?? {}, z.record(z.string(), z.string({ error: "put the value in quotes" })))
    .prefault({})
    .meta({ type: ["object", "null"], default: {} });
}

/** A map that refuses unknown keys and names the known ones. */
export function strictObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const known = Object.keys(shape).join(", ");
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys" ? `unknown key; use one of: ${known}` : `write a map of: ${known}`,
  });
}

/** A group of settings that may be absent or empty. */
export function section<Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape, z.core.$strict>>> {
  return z
    .preprocess((value) => value ?? {}, strictObject(shape))
    .prefault({})
    .meta({ type: ["object", "null"] });
}
