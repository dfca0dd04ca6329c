import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../shared/runtime/log.ts";
import { followLists } from "../cluster/follow.ts";
import { EXIT_OK, type CommonOptions, type Invocation } from "../invocation.ts";
import { renderStatus } from "./render.ts";
import { readStatus } from "./report.ts";

interface StatusOptions extends CommonOptions {
  readonly watch?: boolean;
}

const WATCH_INTERVAL_MS = 2000;

export async function status({ cluster, terminal }: Invocation, options: StatusOptions): Promise<number> {
  const show = async (): Promise<void> => {
    const report = await readStatus(cluster, options);
    terminal.print(report, (safe) => renderStatus(safe, terminal.wide), { redraw: options.watch });
  };
  terminal.progress("Reading the cluster");
  await show();
  if (!options.watch) return EXIT_OK;

  // It ends with the process, on Ctrl-C.
  followLists(cluster, new AbortController().signal);
  for (;;) {
    await sleep(WATCH_INTERVAL_MS);
    await show().catch((error: unknown) => terminal.warn(`${messageOf(error)}; trying again`));
    terminal.forgetOldWarnings();
  }
}
