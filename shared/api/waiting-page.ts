import type { StringMap } from "./meta.ts";
import { annotationField, quote, SpecError } from "./spec-error.ts";

export const WAITING_PAGE_ANNOTATION = "shardgate.dev/waiting-page";

const CONFIG_MAP = /^configmap\s*\/\s*([a-z\d](?:[a-z\d.-]{0,251}[a-z\d])?)$/;

/** The page that browsers get while an app wakes. */
export interface WaitingPage {
  /** The ConfigMap that has the team's own page. Undefined means the built-in one. */
  readonly configMap?: string;
}

/** Undefined if the object has not asked for a page. */
export function parseWaitingPage(annotations: StringMap): WaitingPage | undefined {
  const spelled = annotations[WAITING_PAGE_ANNOTATION] ?? "";
  const text = spelled.trim().toLowerCase();
  if (text === "" || text === "false") return undefined;
  if (text === "true") return {};
  const configMap = CONFIG_MAP.exec(text)?.[1];
  if (configMap !== undefined) return { configMap };
  throw new SpecError(
    annotationField(WAITING_PAGE_ANNOTATION),
    `${quote(spelled)} is not valid; write "true", "false" or configmap/NAME`,
  );
}
