import type { Command } from "commander";

/** Only lists the command for `--help`. The npm package's launcher runs it, since it has to fetch programs first. */
export function addSandboxCommand(program: Command): void {
  program
    .command("sandbox")
    .description(
      "Run a cluster with three shards on this machine, without root or Docker. Needs the npm package.",
    )
    .allowUnknownOption()
    .allowExcessArguments()
    .action(() => {
      throw new Error("the sandbox is not part of this build; run `npx shardgate sandbox` or `npm start`");
    });
}
