import { createReadStream } from "node:fs";
import { parseAllDocuments, type Document, type YAMLError } from "yaml";
import type { z } from "zod";
import { messageOf } from "../runtime/log.ts";
import { configSchema, type Config } from "./schema.ts";

/** A values or config file that cannot be used. The message has a line for each fault, with the key's path. */
export class ConfigError extends Error {}

const MAX_BYTES = 1024 * 1024;

/** `defaultName` stands in for an absent `shard.name`, as the release's name does in the chart. */
export function loadConfig(file: string, defaultName?: string): Promise<Config> {
  return inFile(file, async () => checkConfig(await readValues(createReadStream(file)), defaultName));
}

/** Puts the file's name before each line of any error. */
export async function inFile<T>(file: string, read: () => T | Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    throw new ConfigError(messageOf(error).replace(/^/gm, () => `${file}: `));
  }
}

/** Reads YAML or JSON, and does not yet check what it says. */
export async function readValues(stream: AsyncIterable<Buffer>): Promise<unknown> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of stream) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.length > MAX_BYTES)
      throw new ConfigError("is larger than 1 MiB, which no ConfigMap can hold; check the path");
  }
  return parseYaml(new TextDecoder().decode(bytes));
}

/** Takes YAML or JSON. */
export function parseConfig(source: string, defaultName = ""): Config {
  return checkConfig(parseYaml(source), defaultName);
}

export function checkConfig(values: unknown, defaultName = ""): Config {
  const result = configSchema.safeParse(values ?? {});
  if (!result.success)
    throw new ConfigError(result.error.issues.flatMap((issue) => describe(issue, [])).join("\n"));

  const name = result.data.shard.name || defaultName;
  if (name === "") throw new ConfigError("shard.name: is missing; set it to the shard's name");
  return { ...result.data, shard: { ...result.data.shard, name } };
}

function parseYaml(text: string): unknown {
  // To Helm a lone CR ends a line. The library would take what follows one in a comment for more of the comment.
  const source = text.replace(/\r\n?/g, "\n");
  if (source.includes("\0")) throw new ConfigError("is not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
  // Plain errors: pretty ones quote the faulty line, and that may hold a password.
  const documents = parseAllDocuments(source, { merge: true, prettyErrors: false });
  const lineOf = ({ pos }: YAMLError): string => `line ${source.slice(0, pos[0]).split("\n").length}`;
  // In `labels: !legacy, tier=web` YAML takes the first clause for a tag, and would drop it.
  const faults = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings]);
  const tag = faults.find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (tag)
    throw new ConfigError(`${lineOf(tag)}: a value that begins with "!" is a YAML tag; put it in quotes`);
  const [error] = documents.flatMap((document) => document.errors);
  if (error) {
    throw new ConfigError(
      `${lineOf(error)}: is not valid YAML (${error.message.split(":")[0]}); check its indentation and quotes`,
    );
  }
  const values = documents.map(valueOf).filter((value) => value !== null);
  if (values.length > 1) throw new ConfigError('holds several YAML documents; remove the "---" between them');
  return values[0];
}

function valueOf(document: Document): unknown {
  try {
    return document.toJS();
  } catch (error) {
    // Such as `- *.example.com`, which YAML takes for an alias.
    const cause = messageOf(error).split(":")[0];
    throw new ConfigError(`has a faulty YAML alias (${cause}); put a value that begins with "*" in quotes`);
  }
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
