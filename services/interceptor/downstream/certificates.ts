import { X509Certificate } from "node:crypto";
import { glob, readFile } from "node:fs/promises";
import { join, sep } from "node:path";
import { createSecureContext, type SecureContext, type SecureContextOptions } from "node:tls";
import type { Logger } from "pino";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";

interface Certificate {
  readonly options: SecureContextOptions;
  readonly context: SecureContext;
  readonly leaf: X509Certificate;
}

/** The mounted certificates. If a file becomes unreadable or invalid, its last good version stays in use. */
export class Certificates {
  readonly #settings: InterceptorSettings["tls"];
  readonly #logger: Logger;
  readonly #problems = new Map<string, string>();
  /** The certificates by path. The first one is the default. */
  #loaded = new Map<string, Certificate>();
  #onBase: ((options: SecureContextOptions) => void) | undefined;

  constructor(settings: InterceptorSettings["tls"], logger: Logger) {
    this.#settings = settings;
    this.#logger = logger;
  }

  get size(): number {
    return this.#loaded.size;
  }

  /** Picks the certificate for an SNI name: an exact match, or else a wildcard, or else the default. */
  contextFor(name: string): SecureContext | undefined {
    const find = (wildcards: boolean): Certificate | undefined =>
      this.#loaded.values().find(({ leaf }) => leaf.checkHost(name, { wildcards }) !== undefined);
    const named = /^[\w.-]+$/.test(name) ? (find(false) ?? find(true)) : undefined;
    return (named ?? this.#default)?.context;
  }

  /** Calls back with the TLS server's own options, now and whenever the certificates change. */
  onBase(callback: (options: SecureContextOptions) => void): void {
    this.#onBase = callback;
    callback(this.#base);
  }

  async reload(): Promise<void> {
    const loaded = new Map<string, Certificate>();
    for (const path of await this.#paths()) {
      const certificate = await this.#load(path);
      if (certificate !== undefined) loaded.set(path, certificate);
    }
    // An empty directory most likely means that the mount is being updated, so the loaded certificates stay.
    if (loaded.size === 0) return;
    if (loaded.size === this.size && loaded.entries().every(([path, one]) => this.#loaded.get(path) === one))
      return;
    this.#loaded = loaded;
    if (this.#base.cert === undefined)
      this.#logger.warn("the certificates' keys are of several types, so clients must send SNI");
    this.#onBase?.(this.#base);
  }

  /**
   * The server's own options include the default certificate only if all keys are of one type. OpenSSL keeps one
   * certificate for each type of key, so it could otherwise serve the default in place of a name's own certificate.
   */
  get #base(): SecureContextOptions {
    const types = new Set(this.#loaded.values().map(({ leaf }) => leaf.publicKey.asymmetricKeyType));
    const { minVersion, ciphers } = this.#settings;
    return {
      minVersion,
      ...(ciphers !== "" && { ciphers }),
      ...(types.size === 1 && this.#default?.options),
    };
  }

  get #default(): Certificate | undefined {
    return this.#loaded.values().next().value;
  }

  async #paths(): Promise<string[]> {
    const { directory, secrets } = this.#settings;
    const keys = await Array.fromAsync(glob(["*.key", "*/*.key"], { cwd: directory }));
    const rank = (path: string): number => Number(path.split(sep)[0] !== secrets[0]);
    return keys
      .sort((a, b) => rank(a) - rank(b) || a.localeCompare(b))
      .map((path) => join(directory, path.slice(0, -".key".length)));
  }

  async #load(path: string): Promise<Certificate | undefined> {
    const known = this.#loaded.get(path);
    try {
      const [cert, key] = await Promise.all([
        readFile(`${path}.crt`, "utf8"),
        readFile(`${path}.key`, "utf8"),
      ]);
      if (known?.options.cert === cert && known.options.key === key) return known;
      const options = { cert, key };
      const certificate = { options, context: createSecureContext(options), leaf: new X509Certificate(cert) };
      this.#problems.delete(path);
      const { subjectAltName: names, validTo } = certificate.leaf;
      this.#logger.info({ path: `${path}.crt`, names, validTo }, "certificate loaded");
      return certificate;
    } catch (error) {
      const problem = (error as Error).message;
      if (this.#problems.get(path) !== problem) {
        this.#logger.error({ path: `${path}.crt`, problem }, "certificate not loaded; check it and its key");
      }
      this.#problems.set(path, problem);
      return known;
    }
  }
}
