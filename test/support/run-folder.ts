import { join } from "node:path";
import { ROOT } from "../../tools/sandbox/layout.ts";

/** Holds the sandboxes that the last test run started, with their logs. */
export const RUN_FOLDER = join(ROOT, ".test-run");

/** Has an entry for each test file that is using a sandbox right now. */
export const BUSY_FOLDER = join(RUN_FOLDER, "busy");

/** Where the audit log of the checkout's own sandbox stood when the run began, if the run uses that sandbox. */
export function reusedAuditMark(): number | undefined {
  const { SHARDGATE_TEST_AUDIT_MARK: mark } = process.env;
  return mark ? Number(mark) : undefined;
}

/** Each Jest worker has a sandbox, which its test files use one after another. */
export function workerFolder(): string {
  const { JEST_WORKER_ID: worker = "1" } = process.env;
  return worker === "1" && reusedAuditMark() !== undefined ? ROOT : join(RUN_FOLDER, `shared-${worker}`);
}
