import type { Command } from "commander";
import type { Component } from "../../../shared/api/names.ts";
import { favourSmallMemory } from "../../../shared/runtime/memory.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { CONFIG_OPTION } from "../options.ts";

interface Service {
  description: string;
  load: () => Promise<{ run: (context: ServiceContext) => Promise<void> }>;
}

/** A service is imported only when it runs, so that no process spends memory on the libraries of the others. */
const SERVICES: Readonly<Record<Component, Service>> = {
  controller: {
    description: "Claim the shard's route objects and keep their HTTPRoutes and status.",
    load: () => import("../../controller/run.ts"),
  },
  interceptor: {
    description: "Route, hold and forward the shard's requests.",
    load: () => import("../../interceptor/run.ts"),
  },
  scaler: {
    description: "Wake and scale the shard's apps, and answer KEDA.",
    load: () => import("../../scaler/run.ts"),
  },
};

export function addServiceCommands(program: Command): void {
  for (const [component, { description, load }] of Object.entries(SERVICES)) {
    program
      .command(component)
      .description(description)
      .requiredOption(...CONFIG_OPTION)
      .action(async ({ config: file }: { config: string }) => {
        favourSmallMemory(component as Component);
        const { loadConfig } = await import("../../../shared/config/load.ts");
        const { runService } = await import("../../../shared/service/run-service.ts");
        const config = await loadConfig(file);
        process.exit(await runService(component as Component, config, (await load()).run));
      });
  }
}
