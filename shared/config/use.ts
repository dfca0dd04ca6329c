/** A shard's defaults for the annotations that say what counts as use. */
import * as z from "zod";
import { SpecError } from "../api/spec-error.ts";
import {
  type EntryParser,
  MAX_IGNORE_ENTRIES,
  parseCidr,
  parsePathPrefix,
  parseUserAgent,
  USE_ANNOTATIONS,
} from "../api/use-rules.ts";
import { duration, list, section } from "./fields.ts";

function entries(parseEntry: EntryParser): z.ZodType<string[]> {
  const entry = z.string({ error: "write text, in quotes" }).transform((spelled, context) => {
    try {
      return parseEntry("", spelled.trim());
    } catch (error) {
      if (!(error instanceof SpecError)) throw error;
      // The message begins with the empty field. The loader adds the real one.
      context.addIssue(error.message.slice(": ".length));
      return z.NEVER;
    }
  });
  return list(entry).refine(({ length }) => length <= MAX_IGNORE_ENTRIES, {
    error: `list at most ${MAX_IGNORE_ENTRIES} entries`,
  });
}

export const useSettings = section({
  ignoreUserAgents: entries(parseUserAgent).describe(
    `Requests whose User-Agent contains one of these neither wake an app nor keep it awake. ${USE_ANNOTATIONS.ignoreUserAgents} replaces it.`,
  ),
  ignorePaths: entries(parsePathPrefix).describe(
    `The same for path prefixes. ${USE_ANNOTATIONS.ignorePaths} replaces it.`,
  ),
  ignoreCidrs: entries(parseCidr).describe(
    `The same for clients' address ranges. ${USE_ANNOTATIONS.ignoreCidrs} replaces it.`,
  ),
  idleConnectionAfter: duration("0s").describe(
    `A WebSocket or stream that is silent for this long stops counting. 0s is never. ${USE_ANNOTATIONS.idleConnectionAfter} replaces it.`,
  ),
});
