import { jest } from "@jest/globals";
import { onCleanup } from "./lifetime.ts";

/** Stops timers and clocks until the test advances them. Sockets go on working. */
export function stopClock() {
  jest.useFakeTimers({ doNotFake: ["nextTick", "queueMicrotask", "setImmediate"] });
  onCleanup(() => jest.useRealTimers());
}
