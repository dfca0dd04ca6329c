import { generateKeyPairSync, randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { API_SERVER_IP, type Layout } from "./layout.ts";
import { run } from "./shell.ts";

/** Makes this run's keys and the administrator's two kubeconfigs: one for inside, one for `outsideUrl`. */
export async function writeCredentials(layout: Layout, outsideUrl: string): Promise<void> {
  const names = `IP:127.0.0.1,IP:${API_SERVER_IP},DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local`;
  const request = ["req", "-x509", "-days", "365", "-subj", "/CN=shardgate-sandbox"];
  const key = ["-noenc", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];
  const files = ["-keyout", layout.state("tls.key"), "-out", layout.state("tls.crt")];
  await run("openssl", [...request, "-addext", `subjectAltName=${names}`, ...key, ...files]);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signingKey = privateKey.export({ type: "sec1", format: "pem" });
  const token = randomBytes(24).toString("hex");
  const ca = readFileSync(layout.state("tls.crt"), "base64");
  const kubeconfig = (server: string): string =>
    JSON.stringify({
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "sandbox", cluster: { server, "certificate-authority-data": ca } }],
      users: [{ name: "admin", user: { token } }],
      contexts: [{ name: "sandbox", context: { cluster: "sandbox", user: "admin" } }],
      "current-context": "sandbox",
    });

  const secret = { mode: 0o600 };
  writeFileSync(layout.state("service-account.key"), signingKey, secret);
  writeFileSync(layout.state("tokens.csv"), `${token},admin,admin,system:masters\n`, secret);
  writeFileSync(layout.state("kubeconfig"), kubeconfig(`https://${API_SERVER_IP}`), secret);
  writeFileSync(layout.kubeconfig, kubeconfig(outsideUrl), secret);
}
