import { diag, DiagLogLevel } from "@opentelemetry/api";
import { setGlobalErrorHandler } from "@opentelemetry/core";
import { type Clock, monotonic } from "../../../../shared/runtime/clock.ts";
import { type Logger, messageOf } from "../../../../shared/runtime/log.ts";

const WINDOW_MS = 60_000;
const MAX_LINES_PER_WINDOW = 5;
/** Shorter words are not redacted: the "1" of a tenant header also occurs in addresses and status codes. */
const MIN_SECRET_LENGTH = 4;

/**
 * Logs the libraries' warnings and failed exports, which they would otherwise keep to themselves. A problem is logged
 * once a minute, so that a dead collector cannot flood the log. Returns the function that reports one.
 */
export function logDiagnostics(
  log: Logger,
  secrets: readonly string[],
  clock: Clock = monotonic,
): (problem: unknown) => void {
  // A collector may quote a token that it refuses, with or without the "Bearer" before it.
  const secretWords = secrets
    .flatMap((secret) => secret.split(" "))
    .filter((word) => word.length >= MIN_SECRET_LENGTH)
    .sort((a, b) => b.length - a.length);
  const logged = new Set<string>();
  let windowStart = -Infinity;

  const report = (problem: unknown): void => {
    if (clock() - windowStart >= WINDOW_MS) {
      windowStart = clock();
      logged.clear();
    }
    if (logged.size >= MAX_LINES_PER_WINDOW) return;
    const detail = secretWords.reduce(
      (text, word) => text.replaceAll(word, "[redacted]"),
      messageOf(problem),
    );
    // Messages that differ only in counts or times are about the same problem.
    const kind = detail.replaceAll(/\d+/g, "");
    if (logged.has(kind)) return;
    logged.add(kind);
    log.warn({ detail }, "OpenTelemetry reported a problem");
  };

  const reportParts = (...parts: unknown[]): void =>
    report(parts.filter((part) => typeof part === "string" || part instanceof Error).join(" "));
  const ignore = (): void => {};
  diag.setLogger(
    { error: reportParts, warn: reportParts, info: ignore, debug: ignore, verbose: ignore },
    { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true },
  );
  setGlobalErrorHandler(report);
  return report;
}
