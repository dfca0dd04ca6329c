import { Command } from "commander";
import { addDoctorCommand } from "./doctor/command.ts";
import { addDrainCommands } from "./drain/command.ts";
import { addEjectCommand } from "./eject/command.ts";
import { addExplainCommand } from "./explain/command.ts";
import { addHookCommands } from "./hook/command.ts";
import { addInitCommand } from "./init/command.ts";
import { addGlobalOptions } from "./options.ts";
import { addPlanCommand } from "./plan/command.ts";
import { addSandboxCommand } from "./sandbox/command.ts";
import { addSavingsCommand } from "./savings/command.ts";
import { addServiceCommands } from "./service/command.ts";
import { addStatusCommand } from "./status/command.ts";
import type { Streams } from "./terminal/terminal.ts";
import { addValidateCommand } from "./validate/command.ts";
import { addWakeCommands } from "./wake/command.ts";

/** Declares the commands. Each `command.ts` imports its work only when it runs, so that `--help` is quick. */
export function createProgram(streams: Streams = process): Command {
  const program = new Command("shardgate")
    .description(
      "Scale HTTP workloads on Kubernetes to and from zero, with one independent shard per tenant.",
    )
    .showHelpAfterError('Run "shardgate --help" for usage.');
  addGlobalOptions(program);

  program.commandsGroup("Operating shards:");
  for (const add of [
    addStatusCommand,
    addExplainCommand,
    addSavingsCommand,
    addPlanCommand,
    addDrainCommands,
    addEjectCommand,
    addDoctorCommand,
  ])
    add(program, streams);
  program.commandsGroup("Operating apps:");
  addWakeCommands(program, streams);
  program.commandsGroup("Setting up:");
  addInitCommand(program, streams);
  addValidateCommand(program);
  addSandboxCommand(program);
  program.commandsGroup("Run by the shard chart:");
  addServiceCommands(program);
  addHookCommands(program);
  return program;
}
