/** One interceptor of a shard, as another sees it. */
export interface Voter {
  readonly key: string;
  readonly isSelf: boolean;
  readonly silent: boolean;
  /** The keys of those that it does not hear. */
  readonly findsSilent: readonly string[];
}

/**
 * Whether the interceptors that hear each other may go on without the silent ones. They must be more than half, or half and
 * include the first key, and all must find the same ones silent. Of two sides that are cut off, at most one thus goes on.
 */
export function hasQuorum(voters: readonly Voter[]): boolean {
  const silent = voters.filter((voter) => voter.silent);
  const heard = voters.filter((voter) => !voter.silent);
  const agree = heard.every(
    ({ isSelf, findsSilent }) => isSelf || silent.every(({ key }) => findsSilent.includes(key)),
  );
  const first = voters.reduce((a, b) => (b.key < a.key ? b : a));
  return agree && (heard.length > silent.length || (heard.length === silent.length && !first.silent));
}
