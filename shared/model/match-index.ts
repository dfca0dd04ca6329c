import type { Match } from "../api/match.ts";
import { makeKey, splitKey, type Key } from "../api/meta.ts";
import { HTTP_SCALED_OBJECTS, INTERCEPTOR_ROUTES } from "../api/resources.ts";
import type { RouteObject } from "../api/route-object.ts";
import { findCondition } from "../kube/conditions.ts";
import { Listeners } from "../runtime/listeners.ts";
import { MultiMap } from "../runtime/multimap.ts";
import type { ServedRoute, ServedRoutes } from "./served-route.ts";
import { memberKeys, type Split, type Splits } from "./splits.ts";

/** A served route object that asks for the requests of one match. */
export interface MatchCandidate {
  readonly match: Match;
  readonly route: RouteObject;
  /** Set if the match is a split's. Then `route` is just one of its members, and the split says who answers. */
  readonly split: Split | undefined;
  readonly tieBreak: number;
}

export const ROUTE_CONFLICT = "RouteConflict";

/**
 * Decides which route object of a shard gets each match. The older object wins, an InterceptorRoute hides the
 * HTTPScaledObject of its name, and a split replaces its members. The controller and the interceptor both use it.
 */
export class MatchIndex {
  readonly #view: ServedRoutes;
  readonly #splits: Splits;
  readonly #byMatch = new Map<string, MatchCandidate[]>();
  readonly #byObject = new Map<Key, MatchCandidate[]>();
  /** The matches of hidden objects, by key, and those keys by match. */
  readonly #hiddenMatches = new Map<Key, readonly Match[]>();
  readonly #hiddenByMatch = new MultiMap<string, Key>();
  readonly #listeners = new Listeners<
    [match: Match, winner: MatchCandidate | undefined, before: MatchCandidate | undefined]
  >();

  /** Calls the listener when a match gets another winner or none, or the winner's spec or split changes. */
  readonly onChange = this.#listeners.add;

  constructor(view: ServedRoutes, splits: Splits, peers: { onChange(listener: () => void): unknown }) {
    this.#view = view;
    this.#splits = splits;

    view.onChange((key) => {
      const { kind, namespace, name } = splitKey(key);
      const hidden =
        kind === INTERCEPTOR_ROUTES.kind ? [makeKey(HTTP_SCALED_OBJECTS.kind, namespace, name)] : [];
      this.#update([key, ...hidden, ...splits.accepting(key).flatMap(memberKeys)]);
    });
    splits.store.onChange((now, before) =>
      this.#update([now, before].flatMap((split) => (split ? memberKeys(split) : []))),
    );
    peers.onChange(() => this.#update(splits.store.values().flatMap(memberKeys)));
    this.#update(view.allServed().map(({ route }) => route.key));
  }

  winners(): IteratorObject<MatchCandidate> {
    return this.#byMatch.values().flatMap((candidates) => candidates.slice(0, 1));
  }

  /** The winner comes first. */
  candidatesFor(match: Match): readonly MatchCandidate[] {
    return this.#byMatch.get(match.id) ?? [];
  }

  /** The keys of the candidates, and of the hidden objects with that match, whose routes carry it until the winner's do. */
  contendersFor(match: Match): Key[] {
    return [...this.candidatesFor(match).map(({ route }) => route.key), ...this.#hiddenByMatch.get(match.id)];
  }

  candidatesOf(key: Key): readonly MatchCandidate[] {
    return this.#byObject.get(key) ?? [];
  }

  /** The winner of the first match that this object loses. The members of one split do not conflict with each other. */
  conflictOf(key: Key): MatchCandidate | undefined {
    for (const { match, split } of this.candidatesOf(key)) {
      const [winner] = this.candidatesFor(match);
      if (winner && winner.route.key !== key && !(split && winner.split?.key === split.key)) return winner;
    }
    return undefined;
  }

  /** The InterceptorRoute that hides this HTTPScaledObject, if the shard serves one. */
  hiddenBy({ kind, namespace, name }: RouteObject): ServedRoute | undefined {
    return kind === "HTTPScaledObject"
      ? this.#view.served(makeKey(INTERCEPTOR_ROUTES.kind, namespace, name))
      : undefined;
  }

  /** Applies all the changes before it reports any, so that a match that changes hands is never seen without a winner. */
  #update(keys: Iterable<Key>): void {
    const touched = new Map<string, { match: Match; before: MatchCandidate | undefined }>();
    const touch = (match: Match): MatchCandidate[] => {
      const candidates = this.#byMatch.get(match.id) ?? [];
      if (!touched.has(match.id)) touched.set(match.id, { match, before: candidates[0] });
      return candidates;
    };

    for (const key of new Set(keys)) {
      for (const old of this.candidatesOf(key))
        this.#byMatch.set(
          old.match.id,
          touch(old.match).filter((candidate) => candidate !== old),
        );
      this.#updateHidden(key);
      const candidates = this.#candidates(key);
      for (const candidate of candidates)
        this.#byMatch.set(candidate.match.id, [...touch(candidate.match), candidate].sort(byPrecedence));
      if (candidates.length > 0) this.#byObject.set(key, candidates);
      else this.#byObject.delete(key);
    }

    for (const [id, { match, before }] of touched) {
      const winner = this.#byMatch.get(id)?.[0];
      if (!winner) this.#byMatch.delete(id);
      if (winner?.route !== before?.route || winner?.split !== before?.split)
        this.#listeners.emit(match, winner, before);
    }
  }

  #updateHidden(key: Key): void {
    for (const { id } of this.#hiddenMatches.get(key) ?? []) this.#hiddenByMatch.delete(id, key);
    this.#hiddenMatches.delete(key);
    const route = this.#view.served(key)?.route;
    if (!route || !this.hiddenBy(route)) return;
    this.#hiddenMatches.set(key, route.matches);
    for (const { id } of route.matches) this.#hiddenByMatch.add(id, key);
  }

  #candidates(key: Key): MatchCandidate[] {
    const served = this.#view.served(key);
    if (!served) return [];
    const { route } = served;
    const split = this.#splits.of(key);
    const tieBreak = tieBreakOf(served);

    const candidates = new Map<string, MatchCandidate>();
    if (!this.hiddenBy(route))
      for (const match of route.matches)
        candidates.set(match.id, { match, route, split: undefined, tieBreak });
    for (const match of split?.head.matches ?? [])
      candidates.set(match.id, { match, route, split, tieBreak });
    return [...candidates.values()];
  }
}

/** Creation times have whole seconds. Of two objects from the same second, one whose status reports no conflict wins. */
function tieBreakOf({ resource }: ServedRoute): number {
  const ready = findCondition(resource.status?.conditions, "Ready");
  return ready === undefined ? 1 : ready.reason === ROUTE_CONFLICT ? 2 : 0;
}

function byPrecedence(a: MatchCandidate, b: MatchCandidate): number {
  return (
    a.route.createdAt - b.route.createdAt || a.tieBreak - b.tieBreak || (a.route.key < b.route.key ? -1 : 1)
  );
}
