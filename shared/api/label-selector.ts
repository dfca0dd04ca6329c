/** Kubernetes label selectors, as strings or as matchLabels and matchExpressions. The same grammar selects by annotations, whose values are free text. */
import type { StringMap } from "./meta.ts";
import { quote } from "./spec-error.ts";

export type Operator = "In" | "NotIn" | "Exists" | "DoesNotExist" | "Gt" | "Lt";

export interface Requirement {
  readonly key: string;
  readonly operator: Operator;
  readonly values: readonly string[];
}

/** Never empty: an empty selector would match everything, and is far more often a mistake than meant. */
export type LabelSelector = readonly Requirement[];

export type LabelSelectorSpec =
  | string
  | {
      matchLabels?: StringMap | undefined;
      matchExpressions?: { key: string; operator: string; values?: string[] | undefined }[] | undefined;
    };

export type Subject = "labels" | "annotations";

export class SelectorError extends Error {}

const MAX_LENGTH = 8192;
const NAME = /^[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;
const DOMAIN = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*$/;
const WORD = String.raw`[^\s,()=!<>]`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*(${WORD}+)$`);
const COMPARISON = new RegExp(String.raw`^(${WORD}+)\s*(==?|!=|<|>)\s*(${WORD}*)$`);
const MEMBERSHIP = new RegExp(String.raw`^(${WORD}+)\s+(in|notin)\s*\(([^()]*)\)$`, "i");
const SIGNS: Readonly<Record<string, Operator>> = {
  "=": "In",
  "==": "In",
  "!=": "NotIn",
  ">": "Gt",
  "<": "Lt",
};
const EXPRESSION_OPERATORS: readonly Operator[] = ["In", "NotIn", "Exists", "DoesNotExist"];

/** Throws a SelectorError that says what to write instead. */
export function parseLabelSelector(spec: LabelSelectorSpec, subject: Subject = "labels"): LabelSelector {
  const requirements = typeof spec === "string" ? fromString(spec) : fromFields(spec);
  if (requirements.length === 0) {
    throw new SelectorError(
      "is empty, which would match everything; add a requirement, or remove the key if you mean that",
    );
  }
  for (const requirement of requirements) check(requirement, subject);
  return requirements;
}

export function matchesLabels(selector: LabelSelector, labels: StringMap = {}): boolean {
  return selector.every((requirement) => satisfies(requirement, labels));
}

export function satisfies({ key, operator, values }: Requirement, labels: StringMap): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  if (value === undefined) return operator === "NotIn" || operator === "DoesNotExist";
  if (operator === "In" || operator === "NotIn") return values.includes(value) === (operator === "In");
  if (operator === "Exists" || operator === "DoesNotExist") return operator === "Exists";
  if (!isInt64(value)) return false;
  const bound = BigInt(values[0] ?? 0);
  return operator === "Gt" ? BigInt(value) > bound : BigInt(value) < bound;
}

/** False only if no labels can match both selectors. Comparisons of numbers are taken to match anything. */
export function mayMatchBoth(a: LabelSelector = [], b: LabelSelector = []): boolean {
  const decisive = [...a, ...b].filter(({ operator }) => operator !== "Gt" && operator !== "Lt");
  return Map.groupBy(decisive, ({ key }) => key)
    .entries()
    .every(([key, requirements]) => {
      const named = requirements.flatMap(({ values }) => values);
      const unnamed = `${named.join("")}-`;
      const candidates = [{}, ...[...named, unnamed].map((value) => ({ [key]: value }))];
      return candidates.some((labels) => matchesLabels(requirements, labels));
    });
}

/** Formats a selector as kubectl takes it, which the API server also does. */
export function formatLabelSelector(selector: LabelSelector): string {
  return selector.map(formatRequirement).join(",");
}

export function formatRequirement({ key, operator, values }: Requirement): string {
  if (operator === "Exists") return key;
  if (operator === "DoesNotExist") return `!${key}`;
  if (values.length > 1) return `${key} ${operator.toLowerCase()} (${values.join(",")})`;
  return `${key}${{ In: "=", NotIn: "!=", Gt: ">", Lt: "<" }[operator]}${values[0] ?? ""}`;
}

function fromString(spelled: string): Requirement[] {
  if (spelled.length > MAX_LENGTH)
    throw new SelectorError(`is longer than ${MAX_LENGTH} characters; shorten it`);
  if (spelled.trim() === "") return [];
  const clauses = spelled.split(/,(?![^()]*\))/);
  return clauses.map((clause) => fromClause(clause.trim()));
}

function fromClause(clause: string): Requirement {
  const [, not, name] = PRESENCE.exec(clause) ?? [];
  if (name) return { key: name, operator: not ? "DoesNotExist" : "Exists", values: [] };

  const [, left, sign = "", value = ""] = COMPARISON.exec(clause) ?? [];
  const operator = SIGNS[sign];
  if (left && operator) return { key: left, operator, values: [value] };

  const [, key, word = "", members = ""] = MEMBERSHIP.exec(clause) ?? [];
  if (key)
    return {
      key,
      operator: word.length === 2 ? "In" : "NotIn",
      values: distinct(members.split(",").map((v) => v.trim())),
    };

  throw new SelectorError(
    `cannot read ${quote(clause)}; write clauses such as key=value, key!=value, key in (a,b), key or !key, with commas between`,
  );
}

function fromFields({
  matchLabels = {},
  matchExpressions = [],
}: Exclude<LabelSelectorSpec, string>): Requirement[] {
  const equalities = Object.entries(matchLabels).map(([key, value]): Requirement => ({
    key: key.trim(),
    operator: "In",
    values: [value],
  }));
  const expressions = matchExpressions.map(({ key, operator: spelled, values = [] }): Requirement => {
    const operator = EXPRESSION_OPERATORS.find(
      (known) => known.toLowerCase() === spelled.trim().toLowerCase(),
    );
    if (!operator)
      throw new SelectorError(
        `operator ${quote(spelled)} is unknown; use one of: ${EXPRESSION_OPERATORS.join(", ")}`,
      );
    const needsValues = operator === "In" || operator === "NotIn";
    if (needsValues !== values.length > 0) {
      throw new SelectorError(
        `operator ${operator} on ${quote(key)} takes ${needsValues ? "at least one value; add it" : "no values; remove them"}`,
      );
    }
    return { key: key.trim(), operator, values: distinct(values) };
  });
  return [...equalities.sort((a, b) => (a.key < b.key ? -1 : 1)), ...expressions];
}

function check({ key, operator, values }: Requirement, subject: Subject): void {
  if (!isQualifiedName(key)) {
    throw new SelectorError(
      `${quote(key)} is not a valid key; write a name of letters, digits, "-", "_" and ".", such as example.com/track`,
    );
  }
  for (const value of values) {
    if ((operator === "Gt" || operator === "Lt") && !isInt64(value)) {
      throw new SelectorError(`${quote(key)} is compared with ${quote(value)}; write a whole number`);
    }
    if (subject === "labels" && value !== "" && !NAME.test(value)) {
      throw new SelectorError(
        `${quote(value)} is not a label value; use up to 63 letters, digits, "-", "_" and "."`,
      );
    }
  }
}

function isQualifiedName(key: string): boolean {
  const slash = key.indexOf("/");
  return NAME.test(key.slice(slash + 1)) && (slash < 0 || (slash <= 253 && DOMAIN.test(key.slice(0, slash))));
}

function isInt64(value: string): boolean {
  return /^[-+]?\d{1,64}$/.test(value) && BigInt.asIntN(64, BigInt(value)) === BigInt(value);
}

function distinct(values: readonly string[]): string[] {
  return [...new Set(values)];
}
