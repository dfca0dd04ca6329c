/** `npm run test:unit` has to be quick, so it tries the first fifth of the cases that `npm test` tries. */
const SHARE = process.env.SHARDGATE_SUITE === "unit" ? 1 / 5 : 1;

/** The parameters of a property test that tries the same cases on every run. */
export function seeded(seed: number, numRuns: number) {
  return { seed, numRuns: Math.ceil(numRuns * SHARE) };
}
