import { createReadStream } from "node:fs";
import type * as z from "zod";
import { messageOf } from "../runtime/log.ts";
import { configSchema, type Config } from "./schema.ts";
import { parseYaml } from "./yaml.ts";

/** A values or config file that cannot be used. The message has a line for each fault. */
export class ConfigError extends Error {
  readonly faults: readonly string[];

  constructor(faults: readonly string[]) {
    super(faults.join("\n"));
    this.faults = faults;
  }
}

const MAX_BYTES = 1024 * 1024;

/** `defaultName` stands in for an absent `shard.name`, as the release's name does in the chart. */
export function loadConfig(file: string, defaultName?: string): Promise<Config> {
  return inFile(file, async () => parseConfig(await readText(createReadStream(file)), defaultName));
}

/** Runs `read`, and puts the file's name before each fault that it throws. */
export async function inFile<T>(file: string, read: () => T | Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    const faults = error instanceof ConfigError ? error.faults : [messageOf(error)];
    throw new ConfigError(faults.map((fault) => `${file}: ${fault}`));
  }
}

export async function readText(stream: AsyncIterable<Buffer>): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of stream) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_BYTES)
      throw new Error("is larger than 1 MiB, which no ConfigMap can hold; check the path");
  }
  return new TextDecoder().decode(bytes);
}

/** Parses and checks YAML or JSON. */
export function parseConfig(source: string, defaultName = ""): Config {
  let values: unknown;
  try {
    values = parseYaml(source);
  } catch (error) {
    throw new ConfigError([messageOf(error)]);
  }
  return checkConfig(values, defaultName);
}

export function checkConfig(values: unknown, defaultName = ""): Config {
  const result = configSchema.safeParse(values ?? {});
  if (!result.success) throw new ConfigError(result.error.issues.flatMap((issue) => describe(issue, [])));

  const name = result.data.shard.name || defaultName;
  if (name === "") throw new ConfigError(["shard.name: is missing; set it to the shard's name"]);
  return { ...result.data, shard: { ...result.data.shard, name } };
}

function describe(issue: z.core.$ZodIssue, base: readonly PropertyKey[]): string[] {
  const path = [...base, ...issue.path];
  if (issue.code === "unrecognized_keys")
    return issue.keys.map((key) => `${formatPath([...path, key])}: ${issue.message}`);
  if (issue.code === "invalid_union") {
    // Report against the spelling that the user evidently meant: the one whose type fits.
    const meant = issue.errors.find(
      (issues) => !issues.some(({ code, path: at }) => code === "invalid_type" && at.length === 0),
    );
    if (meant) return meant.flatMap((inner) => describe(inner, path));
  }
  return [`${formatPath(path)}: ${issue.message}`];
}

function formatPath(path: readonly PropertyKey[]): string {
  const spelled = path.map((part) => (typeof part === "number" ? `[${part}]` : `.${String(part)}`)).join("");
  return spelled.slice(1) || "top level";
}
