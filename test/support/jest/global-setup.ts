import { existsSync, mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { isRunning } from "../../../tools/sandbox/control.ts";
import { stop } from "../../../tools/sandbox/host.ts";
import { Installer } from "../../../tools/sandbox/install.ts";
import { Layout, ROOT } from "../../../tools/sandbox/layout.ts";
import { RUN_FOLDER } from "../run-folder.ts";

/** Clears the last run away. If `npm start` has a sandbox running, the first worker uses that. */
export default async function setUp(): Promise<void> {
  await stopSandboxes();
  rmSync(RUN_FOLDER, { recursive: true, force: true });
  mkdirSync(RUN_FOLDER);

  const layout = new Layout(ROOT);
  if (!(await isRunning(layout))) return;
  const installer = new Installer(layout);
  console.error(`\nUsing the running sandbox${installer.current ? "" : ", once it has the current code"}`);
  if (!installer.current) await installer.reload([]);
  process.env.SHARDGATE_TEST_AUDIT_MARK = String(statSync(layout.auditLog).size);
}

export async function stopSandboxes(): Promise<void> {
  const names = existsSync(RUN_FOLDER) ? readdirSync(RUN_FOLDER) : [];
  await Promise.all(names.map((name) => stop(new Layout(join(RUN_FOLDER, name)))));
}
