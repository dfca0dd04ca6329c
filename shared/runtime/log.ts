import { pino, stdSerializers, type Logger } from "pino";

export type { Logger };

export const LOG_LEVELS = ["info", "debug", "warn", "error"] as const;

export function createLogger(level: (typeof LOG_LEVELS)[number], base: Record<string, string>): Logger {
  return pino({
    level,
    base,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    // An error's other fields are left out: ioredis attaches the failed command, and for AUTH that has the password.
    serializers: {
      err: (error: unknown) => {
        if (!(error instanceof Error)) return String(error);
        const { type, message, stack } = stdSerializers.err(error);
        return { type, message, stack };
      },
    },
  });
}

export function messageOf(error: unknown): string {
  const { message, code } = (error ?? {}) as { message?: string; code?: string };
  return message || code || String(error);
}
