/** The settings that say which objects and hosts are a shard's. They refuse an empty value, because it would select more than was meant. */
import * as z from "zod";
import { parseHost } from "../api/host.ts";
import { quote } from "../api/spec-error.ts";
import {
  parseLabelSelector,
  SelectorError,
  type LabelSelectorSpec,
  type Subject,
} from "../api/label-selector.ts";
import { parseSelector } from "../api/shard.ts";
import { flag, list, strictObject } from "./fields.ts";

export const NAMESPACE_PLACEHOLDER = "{namespace}";

export interface AllowedHost {
  /** A host or wildcard, which may contain `{namespace}`. */
  readonly host: string;
  /** If set, only objects of these namespaces may use it. */
  readonly namespaces?: readonly string[] | undefined;
}

const MAX_NAMESPACES = 256;
const EMPTY = "is empty; fill it in, or remove the key";

export function dnsLabel(maxLength: number): z.ZodString {
  const error = `write up to ${maxLength} lower-case letters, digits and "-", such as team-a`;
  return z
    .string({ error })
    .max(maxLength, { error })
    .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/, { error });
}

const namespaces = z
  .array(dnsLabel(63), { error: "write a list of namespaces, such as [team-a], or remove the key" })
  .min(1, { error: EMPTY })
  .max(MAX_NAMESPACES, { error: `list at most ${MAX_NAMESPACES}; for more, use namespaceSelector` });

const quoted = z.string({ error: "write text, in quotes" });

function labelSelector(subject: Subject): z.ZodOptional<z.ZodType<LabelSelectorSpec>> {
  const fields = strictObject({
    matchLabels: z
      .record(z.string(), quoted, { error: "write a map, such as {tier: web}" })
      .meta({ minProperties: 1 })
      .optional(),
    matchExpressions: z
      .array(strictObject({ key: quoted, operator: quoted, values: z.array(quoted).optional() }), {
        error: "write a list of {key, operator, values}",
      })
      .optional(),
  }).meta({ minProperties: 1 });
  return z
    .union([z.string().meta({ pattern: String.raw`\S` }), fields], {
      error: ({ input }) =>
        input === null ? EMPTY : 'write a string such as "tier=web", or matchLabels and matchExpressions',
    })
    .superRefine((spec, context) => reporting(context, () => checkSelector(spec, subject)))
    .optional();
}

/** Kubernetes takes `tier!=` for "anything but the empty value". Here it is far more often a variable that was not set. */
function checkSelector(spec: LabelSelectorSpec, subject: Subject): void {
  const open = parseLabelSelector(spec, subject).find(
    ({ operator, values }) => operator === "NotIn" && values.some((value) => value.trim() === ""),
  );
  if (!open) return;
  throw new SelectorError(
    `${quote(open.key)} is compared with an empty value, which would match nearly everything; fill in the value, or write !${open.key} for objects without that key`,
  );
}

export const selectorSettings = z
  .preprocess(
    (value) => value ?? {},
    strictObject({
      all: flag(false).describe(
        "Must be true for a shard with no other selector, so that a typo cannot take the whole cluster.",
      ),
      namespaces: namespaces
        .optional()
        .describe("Namespaces by name. With this list the shard needs Roles only."),
      namespaceSelector: labelSelector("labels").describe(
        "Labels of the object's namespace: a kubectl-style string, or matchLabels and matchExpressions.",
      ),
      labels: labelSelector("labels").describe(
        "Labels of the object, in either spelling. The API server does the filtering.",
      ),
      annotations: labelSelector("annotations").describe("Annotations of the object, in either spelling."),
    }).transform((spec, context) => reporting(context, () => ({ ...parseSelector(spec), spec }))),
  )
  .prefault({});

const hostPattern = quoted.transform((spelled, context) => {
  const pattern = spelled.trim().toLowerCase();
  const templated = pattern.includes(NAMESPACE_PLACEHOLDER);
  const sample = pattern.replaceAll(NAMESPACE_PLACEHOLDER, "namespace");
  const host = parseHost(sample);
  if (host !== undefined && (!templated || host === sample)) return templated ? pattern : host;
  context.addIssue(
    `${quote(spelled)} is not a host; write one such as shop.example.com or *.{namespace}.example.com`,
  );
  return z.NEVER;
});

export const allowedHostsSettings = list(
  z
    .union([hostPattern, strictObject({ host: hostPattern, namespaces: namespaces.optional() })], {
      error: "write a host, or {host, namespaces}",
    })
    .transform((entry): AllowedHost => (typeof entry === "string" ? { host: entry } : entry)),
);

/** Turns a SelectorError into an issue of the value that is being parsed. */
function reporting<T>(context: z.RefinementCtx, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof SelectorError)) throw error;
    context.addIssue(error.message);
    return z.NEVER;
  }
}
