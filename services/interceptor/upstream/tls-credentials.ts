import { readFile } from "node:fs/promises";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { messageOf } from "../../../shared/runtime/log.ts";

type Settings = InterceptorSettings["upstream"]["tls"];

const FIELD = "interceptor.upstream.tls";

/** The authorities that apps' certificates are checked against, and the certificate that apps are shown. */
export class TlsCredentials {
  readonly #settings: Settings;
  #loaded = "";
  #context: SecureContext | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** Whether any of them comes from a file. */
  get mounted(): boolean {
    const { caFile, certFile, keyFile } = this.#settings;
    return caFile !== "" || certFile !== "" || keyFile !== "";
  }

  get context(): SecureContext {
    return (this.#context ??= createSecureContext());
  }

  /** Rejects, and keeps what it had, if a file cannot be used. */
  async reload(): Promise<void> {
    const { certFile, keyFile } = this.#settings;
    if ((certFile === "") !== (keyFile === "")) {
      throw new Error(
        `${FIELD}.${certFile === "" ? "certFile" : "keyFile"}: set both certFile and keyFile, or neither`,
      );
    }
    const [ca, cert, key] = await Promise.all([
      this.#read("caFile", "CERTIFICATE"),
      this.#read("certFile", "CERTIFICATE"),
      this.#read("keyFile", "PRIVATE KEY"),
    ]);
    const loaded = [ca, cert, key].join("");
    if (loaded === this.#loaded) return;
    try {
      this.#context = createSecureContext({ ca: ca && [...rootCertificates, ca], cert, key });
    } catch (error) {
      throw new Error(
        `${FIELD}.certFile: ${messageOf(error)}; mount a certificate with its own, unencrypted key`,
      );
    }
    this.#loaded = loaded;
  }

  async #read(name: "caFile" | "certFile" | "keyFile", label: string): Promise<string | undefined> {
    const path = this.#settings[name];
    if (path === "") return undefined;
    const pem = await readFile(path, "utf8").catch(() => "");
    if (pem.includes(`${label}-----`)) return pem;
    throw new Error(
      `${FIELD}.${name}: cannot read a PEM ${label.toLowerCase()} from ${path}; mount one there`,
    );
  }
}
