import * as fc from "fast-check";
import { formatLabelSelector, parseLabelSelector } from "../../shared/api/label-selector.ts";

/** Few keys and values, so that selectors and labels meet often. */
const key = fc.constantFrom("tier", "team", "example.com/track");
const value = fc.constantFrom("web", "api", "", "7", "12");
const values = fc.uniqueArray(value, { minLength: 1, maxLength: 3 });

export const labels = fc.dictionary(key, value, { noNullPrototype: true });

export const fieldSelector = fc
  .record({
    matchLabels: fc.dictionary(key, value, { maxKeys: 1, noNullPrototype: true }),
    matchExpressions: fc.array(
      fc.oneof(
        fc.record({ key, operator: fc.constantFrom("In", "NotIn"), values }),
        fc.record({ key, operator: fc.constantFrom("Exists", "DoesNotExist") }),
      ),
      { maxLength: 2 },
    ),
  })
  .filter(
    ({ matchLabels, matchExpressions }) => Object.keys(matchLabels).length + matchExpressions.length > 0,
  );

const space = fc.constantFrom("", " ");
const clause = fc.oneof(
  fc.tuple(fc.constantFrom("", "!"), key),
  fc.tuple(key, space, fc.constantFrom("=", "==", "!="), space, value),
  fc.tuple(key, fc.constantFrom("<", ">"), fc.constantFrom("7", "10")),
  fc.tuple(
    key,
    fc.constantFrom(" in (", " notin ( "),
    values.map((all) => all.join(", ")),
    fc.constant(")"),
  ),
);

export const stringSelector = fc.oneof(
  fc
    .array(
      clause.map((parts) => parts.join("")),
      { minLength: 1, maxLength: 3 },
    )
    .map((clauses) => clauses.join(",")),
  fieldSelector.map((spec) => formatLabelSelector(parseLabelSelector(spec))),
);
