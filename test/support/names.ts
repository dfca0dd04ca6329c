import { randomInt } from "node:crypto";

const SUFFIX_LENGTH = 8;
const SUFFIXES = 36 ** SUFFIX_LENGTH;

/** Each test file counts from a start of its own. Names drawn at random would repeat among a few hundred. */
let next = randomInt(SUFFIXES);

/** A DNS label that no other test, or earlier run against the same sandbox, has used. */
export function unique(prefix: string): string {
  return `${prefix}-${(next++ % SUFFIXES).toString(36).padStart(SUFFIX_LENGTH, "0")}`;
}
