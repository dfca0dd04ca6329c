import { mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { V1KeyToPath, V1Volume, V1VolumeProjection } from "@kubernetes/client-node";
import type { Files, PodInputs, Reference } from "./inputs.ts";

/** A pod's volumes, each a folder that is mounted into its container. */
export class Volumes {
  readonly #folder: string;
  readonly #volumes: V1Volume[];
  readonly #inputs: PodInputs;
  readonly #written = new Map<string, Files>();

  constructor(folder: string, volumes: V1Volume[], inputs: PodInputs) {
    this.#folder = folder;
    this.#volumes = volumes;
    this.#inputs = inputs;
  }

  pathOf(name: string): string {
    return this.#volumes.find((volume) => volume.name === name)?.hostPath?.path ?? join(this.#folder, name);
  }

  /** Writes every volume, or only those that show the ConfigMap or Secret named `changed`. */
  async write(changed?: string): Promise<void> {
    for (const volume of this.#volumes) {
      const sources = sourcesOf(volume);
      if (changed && !sources.some(({ configMap, secret }) => (configMap ?? secret)?.name === changed))
        continue;
      const parts = await Promise.all(sources.map((source) => this.#read(source)));
      const files: Files = new Map(parts.flatMap((part) => [...part]));
      const folder = join(this.#folder, volume.name);
      mkdirSync(folder, { recursive: true });
      if (sources.length > 0 && !isDeepStrictEqual(files, this.#written.get(volume.name)))
        swapIn(folder, files);
      this.#written.set(volume.name, files);
    }
  }

  async #read({ configMap, secret, downwardAPI, serviceAccountToken }: V1VolumeProjection): Promise<Files> {
    if (configMap) return pick(await this.#inputs.data("configmaps", configMap), configMap);
    if (secret) return pick(await this.#inputs.data("secrets", secret), secret);
    if (serviceAccountToken) {
      const { path, audience, expirationSeconds } = serviceAccountToken;
      return new Map([[path, Buffer.from(await this.#inputs.token(audience, expirationSeconds))]]);
    }
    const fields = downwardAPI?.items ?? [];
    return new Map(fields.map(({ path, fieldRef }) => [path, Buffer.from(this.#inputs.field(fieldRef))]));
  }
}

function sourcesOf({ projected, configMap, secret, downwardAPI }: V1Volume): V1VolumeProjection[] {
  if (secret)
    return [{ secret: { name: secret.secretName, items: secret.items, optional: secret.optional } }];
  if (configMap ?? downwardAPI) return [{ configMap, downwardAPI }];
  return projected?.sources ?? [];
}

function pick(data: Files, { name, optional, items }: Reference & { items?: V1KeyToPath[] }): Files {
  if (!items) return data;
  const files: Files = new Map();
  for (const { key, path } of items) {
    const content = data.get(key);
    if (content) files.set(path, content);
    else if (!optional) throw new Error(`${name} has no key ${key}`);
  }
  return files;
}

/** Replaces all files in one step through a `..data` link, as the kubelet does and file watchers expect. */
function swapIn(folder: string, files: Files): void {
  const version = mkdtempSync(join(folder, "..version-"));
  for (const [path, content] of files) {
    mkdirSync(dirname(join(version, path)), { recursive: true });
    writeFileSync(join(version, path), content);
  }
  symlinkSync(basename(version), join(folder, "..data_tmp"));
  renameSync(join(folder, "..data_tmp"), join(folder, "..data"));

  const wanted = new Set(readdirSync(version));
  const present = new Set(readdirSync(folder));
  for (const name of wanted.difference(present)) symlinkSync(join("..data", name), join(folder, name));
  for (const name of present.difference(wanted)) {
    if (name !== "..data" && name !== basename(version)) rmSync(join(folder, name), { recursive: true });
  }
}
