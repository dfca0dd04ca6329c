/** The condition by which the scaler tells the controller that an app would not answer. `Ready` then repeats it. */
export const BACKEND_READY = "BackendReady";

export const BACKEND_REASONS = [
  "CannotWake",
  "PausedAtZero",
  "SelectorMismatch",
  "TargetPortNotFound",
  "StartFailed",
  "NeverReady",
  "SlowStart",
  "Unreachable",
] as const;

export type BackendReason = (typeof BACKEND_REASONS)[number];
