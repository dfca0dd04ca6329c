import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "@jest/globals";
import { Redis } from "ioredis";
import { pino } from "pino";
import { redisSettings } from "../../../shared/config/redis.ts";
import { connectRedis, readRedisSecret } from "../../../services/controller/queue/connection.ts";
import { WorkQueue } from "../../../services/controller/queue/work-queue.ts";
import { issueCertificate } from "../../support/certificates.ts";
import { shardAcl } from "../../support/redis-acl.ts";
import { freePort } from "../../support/ports.ts";
import { startRedis } from "../../support/redis-server.ts";
import { waitFor } from "../../support/wait.ts";

/** With the characters that a URL must escape. */
export const PASSWORD = "s3cret/p@ss:w%rd#";
export const ADMIN_PASSWORD = "admin-secret";
/** The only name in the servers' certificate, which so fits neither 127.0.0.1 nor what Sentinel and Cluster announce. */
export const SERVER_NAME = "localhost";

/** One test's servers and controllers. */
export class Rig {
  readonly folder = mkdtempSync(join(tmpdir(), "shardgate-rig-"));
  readonly #stops: (() => unknown)[] = [];
  #certificates?: ReturnType<typeof makeCertificates>;

  get certificates() {
    return (this.#certificates ??= makeCertificates(this.folder));
  }

  /** The Secret's keys for TLS with a client certificate. */
  get tlsKeys() {
    const { ca, client } = this.certificates;
    return { "ca.crt": ca.cert, "tls.crt": client.cert, "tls.key": client.key };
  }

  /** A server that wants a password, and knows shard `a` by the documented ACL. With `tls` it wants a certificate too. */
  async server({ tls = false, args = [] as string[], sentinel = undefined as string | undefined } = {}) {
    const port = await freePort();
    const secure = tls ? this.#tlsArguments(port) : [];
    const users = sentinel ? [] : ["--masterauth", ADMIN_PASSWORD, "--user", ...shardAcl("a", PASSWORD)];
    const server = await startRedis(
      ["--requirepass", ADMIN_PASSWORD, ...users, ...secure, ...args],
      port,
      sentinel,
    );
    this.#stops.push(() => server.stop());
    const { ca, client } = tls ? this.certificates : {};
    const admin = new Redis(port, "127.0.0.1", {
      password: ADMIN_PASSWORD,
      enableReadyCheck: false,
      // Disconnecting from a server that is gone would leave a timer running for this long.
      disconnectTimeout: 0,
      tls: client && { ca: ca?.cert, cert: client.cert, key: client.key, servername: SERVER_NAME },
    }).on("error", () => {});
    const stop = () => (admin.disconnect(), server.stop());
    this.#stops.push(stop);
    return { ...server, stop, admin, address: `127.0.0.1:${port}` };
  }

  /** A queue that connects as a controller does, with these values and this mounted Secret. It adds `keys` at each reset. */
  controller(values: object, secret: Record<string, string>, { shard = "a", keys = someKeys(20) } = {}) {
    const folder = mkdtempSync(join(this.folder, "secret-"));
    const mount = (files: Record<string, string>) => {
      for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
    };
    mount(secret);

    const seen = { ran: new Set<string>(), attempts: [] as number[], resets: 0, log: "" };
    const queue = new WorkQueue({
      shard,
      concurrency: 4,
      connect: async () => {
        seen.attempts.push(performance.now());
        return connectRedis(redisSettings.parse(values), await readRedisSecret(folder));
      },
      handler: async (key, { marks }) => {
        await marks(["mark"]);
        // Each key fails once, so that timers are used too.
        const failed = !tried.delete(key) && Boolean(tried.add(key));
        if (!failed) seen.ran.add(key);
        return { failed };
      },
      log: pino({ level: "debug" }, { write: (line) => void (seen.log += line) }),
      marks: () => new Map([["mark", "1"]]),
      onLockWait: () => {},
    });
    const tried = new Set<string>();
    queue.onReset(() => (seen.resets++, keys.forEach((key) => queue.add(key))));
    const stopping = new AbortController();
    const running = queue.run(stopping.signal);
    this.#stops.push(() => (stopping.abort(), running));

    const expectAllRun = () =>
      waitFor(async () => {
        expect(queue.problem).toBeUndefined();
        expect(seen.ran).toEqual(new Set(keys));
        expect(await queue.depth()).toMatchObject({ waiting: 0, active: 0, delayed: 0 });
      });
    return { queue, seen, mount, expectAllRun };
  }

  async close() {
    for (const stop of this.#stops.reverse()) await stop();
    rmSync(this.folder, { recursive: true, force: true });
  }

  #tlsArguments(port: number) {
    const { ca, server } = this.certificates;
    return Object.entries({
      port: "0",
      "tls-port": String(port),
      "tls-replication": "yes",
      "tls-cluster": "yes",
      "tls-ca-cert-file": ca.certFile,
      "tls-cert-file": server.certFile,
      "tls-key-file": server.keyFile,
    }).flatMap(([name, value]) => [`--${name}`, value]);
  }
}

/** Gives a test its own rig, so that tests can run at the same time. */
export function withRig<Args extends unknown[]>(body: (rig: Rig, ...args: Args) => Promise<void>) {
  return async (...args: Args) => {
    const rig = new Rig();
    await body(rig, ...args).finally(() => rig.close());
  };
}

export function someKeys(count: number) {
  return Array.from({ length: count }, (_, i) => `HTTPScaledObject/store/app-${i}`);
}

function makeCertificates(folder: string) {
  const ca = issueCertificate(folder);
  const issue = (name: string) => issueCertificate(folder, { ca, names: `DNS:${name}` });
  return { ca, server: issue(SERVER_NAME), client: issue("controller") };
}
