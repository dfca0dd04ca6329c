import type { Command } from "commander";
import { type Component, COMPONENTS } from "../../../shared/api/names.ts";
import { favourSmallMemory } from "../../../shared/runtime/memory.ts";
import type { Run } from "../../../shared/service/run-service.ts";
import { CONFIG_OPTION } from "../options.ts";

interface Service {
  description: string;
  load: () => Promise<{ run: Run }>;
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
  const add = (name: string, description: string, components: readonly Component[]): void => {
    program
      .command(name)
      .description(description)
      .requiredOption(...CONFIG_OPTION)
      .action(async ({ config: file }: { config: string }) => {
        favourSmallMemory(components);
        const { loadConfig } = await import("../../../shared/config/load.ts");
        const { runServices } = await import("../../../shared/service/run-service.ts");
        const config = await loadConfig(file);
        const services = new Map<Component, Run>();
        for (const component of components) services.set(component, (await SERVICES[component].load()).run);
        process.exit(await runServices(name, config, services));
      });
  };
  for (const component of COMPONENTS) add(component, SERVICES[component].description, [component]);
  add("compact", "Run the controller, the interceptor and the scaler in one process.", COMPONENTS);
}
