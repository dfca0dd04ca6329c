import { pause } from "../../../shared/runtime/clock.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import { EXIT_OK, type CommonOptions, type CommandContext } from "../context.ts";
import { renderStatus } from "./render.ts";
import { readStatus } from "./report.ts";

interface StatusOptions extends CommonOptions {
  readonly watch?: boolean;
}

const WATCH_INTERVAL_MS = 2000;

export async function status({ cluster, terminal }: CommandContext, options: StatusOptions): Promise<number> {
  const show = async (): Promise<void> => {
    const report = await readStatus(cluster, options);
    terminal.print(report, (safe) => renderStatus(safe, terminal.wide), { redraw: options.watch });
  };
  terminal.progress("Reading the cluster");
  await show();
  if (!options.watch) return EXIT_OK;

  cluster.cacheLists = true;
  // The loop ends with the process, on Ctrl-C.
  for (;;) {
    await pause(WATCH_INTERVAL_MS);
    await show().catch((error: unknown) => terminal.warn(`${messageOf(error)}; trying again`));
    terminal.forgetOldWarnings();
  }
}
