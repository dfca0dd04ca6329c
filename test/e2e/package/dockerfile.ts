/**
 * Carries out deploy/Dockerfile in plain folders, so that a test can see and run an image's files without root, a
 * registry or a container runtime. This machine stands in for the base image. `npm run test:cluster` builds real images.
 */
import { cpSync, globSync, mkdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { run } from "../../../tools/sandbox/shell.ts";

export interface Stage {
  /** The folder that has the files which the stage adds to its base image. */
  root: string;
  workdir: string;
  entrypoint?: string[];
}

/** Builds every stage under `folder`, and returns them by name. The one without a name is `default`. */
export async function buildStages(folder: string): Promise<Record<string, Stage>> {
  const context = copyContext(join(folder, "context"));
  const stages: Record<string, Stage> = {};
  let stage!: Stage;
  for (const line of linesOf("deploy/Dockerfile")) {
    const [instruction, ...words] = line.split(/\s+/);
    const rest = words.join(" ");
    switch (instruction) {
      case "FROM": {
        const [parent, , name = "default"] = words;
        const base = stages[parent!];
        stage = stages[name] = { workdir: "/", ...base, root: join(folder, name) };
        if (base) cpSync(base.root, stage.root, { recursive: true });
        break;
      }
      case "WORKDIR":
        stage.workdir = rest;
        mkdirSync(join(stage.root, rest), { recursive: true });
        break;
      case "COPY": {
        const from = /^--from=(.*)/.exec(words[0]!)?.[1];
        const target = words.at(-1)!;
        for (const source of words.slice(from ? 1 : 0, -1)) {
          const path = join(stage.root, stage.workdir, target, target.endsWith("/") ? basename(source) : "");
          const options = { recursive: true, verbatimSymlinks: true };
          cpSync(join(from ? stages[from]!.root : context, source), path, options);
        }
        break;
      }
      case "RUN": {
        const workdir = `--chdir=${join(stage.root, stage.workdir)}`;
        await run("env", [workdir, "npm_config_prefer_offline=true", "sh", "-c", rest]);
        break;
      }
      case "ENTRYPOINT":
        stage.entrypoint = JSON.parse(rest);
        break;
      default:
        if (!/^(ARG|ENV|EXPOSE|LABEL|USER)$/.test(instruction!)) throw new Error(`cannot carry out: ${line}`);
    }
  }
  return stages;
}

/** Copies what .dockerignore lets into a build. That file ignores everything, and then lists the exceptions. */
function copyContext(folder: string): string {
  const [first, ...exceptions] = linesOf(".dockerignore");
  if (first !== "*" || !exceptions.every((line) => line.startsWith("!"))) {
    throw new Error(".dockerignore must be `*` followed by exceptions");
  }
  for (const line of exceptions) {
    for (const path of globSync(line.slice(1), { cwd: ROOT })) {
      cpSync(join(ROOT, path), join(folder, path), { recursive: true });
    }
  }
  return folder;
}

function linesOf(file: string): string[] {
  const lines = readFileSync(join(ROOT, file), "utf8").replaceAll("\\\n", "").split("\n");
  return lines.filter((line) => line !== "" && !line.startsWith("#"));
}
