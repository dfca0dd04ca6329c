import { createReadStream } from "node:fs";
import type { Readable } from "node:stream";
import { isMap, type JsonMap } from "../../../shared/api/json.ts";
import { inFile, readText } from "../../../shared/config/load.ts";
import { parseYaml } from "../../../shared/config/yaml.ts";

export type Values = JsonMap;

/** Reads values files, in order. `-` is standard input. */
export async function readValuesFiles(files: readonly string[], stdin: Readable): Promise<Values[]> {
  const layers: Values[] = [];
  for (const file of files) {
    const layer = await inFile(file === "-" ? "standard input" : file, async () => {
      const values = parseYaml(await readText(file === "-" ? stdin : createReadStream(file))) ?? {};
      if (!isMap(values)) throw new Error("is not a map of values; check the path");
      return values;
    });
    layers.push(layer);
  }
  return layers;
}

/** Merges values as Helm does: maps merge, anything else replaces, and null removes what was set before. */
export function overlay(base: Values, layer: Values): Values {
  const merged = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(layer)) {
    const below = merged.get(key);
    if (value === null && below !== undefined) merged.delete(key);
    else merged.set(key, isMap(below) && isMap(value) ? overlay(below, value) : value);
  }
  return Object.fromEntries(merged);
}
