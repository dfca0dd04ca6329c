import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onCleanup } from "./lifetime.ts";

export function scratchDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "shardgate-"));
  onCleanup(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Writes a self-signed tls.crt and tls.key, as a mounted Secret has them. */
export function issue(directory: string, host: string, commonName = host, type: "ec" | "rsa" = "ec") {
  mkdirSync(directory, { recursive: true });
  const [certFile, keyFile] = [join(directory, "tls.crt"), join(directory, "tls.key")];
  const kind =
    `req -x509 -nodes -days 2 -newkey ${type === "ec" ? "ec -pkeyopt ec_paramgen_curve:P-256" : "rsa:2048"}`.split(
      " ",
    );
  const names = ["-subj", `/CN=${commonName}`, "-addext", `subjectAltName=DNS:${host}`];
  execFileSync("openssl", [...kind, ...names, "-out", certFile, "-keyout", keyFile], { stdio: "pipe" });
  return { certFile, keyFile, cert: readFileSync(certFile), key: readFileSync(keyFile) };
}
