import type { Key } from "../../../shared/api/meta.ts";
import type { TrackedEnvironment } from "../environment-tracker.ts";
import type { AppSummary } from "../policy/report.ts";
import { type EnvironmentParts, EnvironmentScaler } from "./environment-scaler.ts";

/** Keeps an EnvironmentScaler for each tracked Environment. */
export class EnvironmentScalers {
  readonly #parts: EnvironmentParts;
  readonly #scalers = new Map<TrackedEnvironment, EnvironmentScaler>();
  readonly #finishing = new Set<Promise<void>>();

  constructor(parts: EnvironmentParts) {
    this.#parts = parts;
    parts.environments.onChange((tracked) => this.#changed(tracked));
    parts.environments.onRemoved((tracked) => this.#remove(tracked));
    parts.client.onCount((key) => this.#of(key)?.reconcileSoon());
    this.reconcileAll();
  }

  /** Call this when the replica takes the lead, and when it loses it. */
  reconcileAll(): void {
    for (const tracked of this.#parts.environments.all()) this.#changed(tracked);
  }

  loadReported(routeKey: Key): void {
    this.#of(routeKey)?.loadReported();
  }

  /** Takes the key of an Environment or of a member. */
  summaryOf(key: Key): AppSummary | undefined {
    return this.#of(key)?.summary();
  }

  summaries(): AppSummary[] {
    return [...this.#scalers.values()].flatMap((scaler) => scaler.summary() ?? []);
  }

  /** Resolves once the workloads of Environments that were deleted in their sleep have been woken. */
  async stop(): Promise<void> {
    for (const tracked of this.#scalers.keys()) this.#remove(tracked);
    await Promise.all(this.#finishing);
  }

  #of(key: Key): EnvironmentScaler | undefined {
    const tracked = this.#parts.environments.get(key);
    return tracked && this.#scalers.get(tracked);
  }

  #changed(tracked: TrackedEnvironment): void {
    const scaler = this.#scalers.get(tracked) ?? new EnvironmentScaler(this.#parts, tracked);
    this.#scalers.set(tracked, scaler);
    scaler.reconcileSoon();
  }

  #remove(tracked: TrackedEnvironment): void {
    const finished = this.#scalers.get(tracked)?.finish();
    this.#scalers.delete(tracked);
    if (!finished) return;
    this.#finishing.add(finished);
    void finished.then(() => this.#finishing.delete(finished));
  }
}
