import { execFile } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createSecureServer } from "node:http2";
import { join } from "node:path";
import { connect } from "node:tls";
import { promisify } from "node:util";
import { afterEach, describe, expect, test } from "@jest/globals";
import { WebSocket, WebSocketServer } from "ws";
import { ALL_ANSWERS, callWords, serveWords } from "../../support/grpc-words.ts";
import { httpApp, listen, recordingApp } from "./support/apps.ts";
import { issue, scratchDirectory } from "./support/certificates.ts";
import { raw, send } from "./support/clients.ts";
import { cleanUp, onCleanup, until } from "./support/lifetime.ts";
import { startRig } from "./support/rig.ts";

afterEach(cleanUp);

async function tlsRig() {
  const directory = scratchDirectory();
  const { certFile, cert } = issue(join(directory, "main"), "app.test");
  issue(join(directory, "any"), "*.wild.test");
  issue(join(directory, "exact"), "one.wild.test");
  return {
    ...(await startRig({ tls: { enabled: true, directory, secrets: ["main"] } })),
    directory,
    certFile,
    cert,
  };
}

test.each([
  ["--http1.1", "http", "1.1"],
  ["--http2", "http", "1.1"],
  ["--http2-prior-knowledge", "http", "2"],
  ["--http1.1", "https", "1.1"],
  ["--http2", "https", "2"],
])("curl %s uploads over %s", async (flag, scheme, version) => {
  const rig = await tlsRig();
  const app = await recordingApp();
  rig.app("app", [app]);
  const file = join(rig.directory, "upload");
  writeFileSync(file, "u".repeat(3 << 20));
  const port = scheme === "https" ? rig.tlsPort : rig.port;
  const local = ["--noproxy", "*", "--cacert", rig.certFile, "--resolve", `app.test:${port}:127.0.0.1`];
  const upload = ["-T", file, "-w", " %{http_code} %{http_version}", `${scheme}://app.test:${port}/up`];
  const { stdout } = await promisify(execFile)("curl", ["-sS", flag, ...local, ...upload]);
  expect(stdout).toBe(`app 200 ${version}`);
  expect([app.seen[0]?.body.length, app.seen[0]?.headers["x-forwarded-proto"]]).toEqual([3 << 20, scheme]);
});

describe("TLS", () => {
  async function commonName(port: number, servername?: string) {
    const socket = connect({ port, host: "127.0.0.1", servername, rejectUnauthorized: false });
    await once(socket, "secureConnect");
    const { subject } = socket.getPeerCertificate();
    socket.destroy();
    return subject.CN;
  }

  test("SNI picks the exact name, then a wildcard, then the first Secret", async () => {
    const { tlsPort } = await tlsRig();
    const names = ["ONE.wild.test", "two.wild.test", "other.test", undefined];
    expect(await Promise.all(names.map((name) => commonName(tlsPort, name)))).toEqual([
      "one.wild.test",
      "*.wild.test",
      "app.test",
      "app.test",
    ]);
  });

  test.each([
    ["ec", "rsa"],
    ["rsa", "ec"],
  ] as const)("SNI holds where the default's key is %s and the name's %s", async (first, second) => {
    const directory = scratchDirectory();
    issue(join(directory, "main"), "app.test", "app.test", first);
    issue(join(directory, "other"), "other.test", "other.test", second);
    const { tlsPort } = await startRig({ tls: { enabled: true, directory, secrets: ["main"] } });
    const names = ["other.test", "app.test", "unknown.test"];
    expect(await Promise.all(names.map((name) => commonName(tlsPort, name)))).toEqual([
      "other.test",
      "app.test",
      "app.test",
    ]);
  });

  test("minVersion and ciphers refuse the clients that they exclude", async () => {
    const directory = scratchDirectory();
    issue(directory, "app.test");
    const handshake = async (settings: object, ciphers: string) => {
      const { tlsPort: port } = await startRig({ tls: { enabled: true, directory, ...settings } });
      const socket = connect({
        port,
        host: "127.0.0.1",
        servername: "app.test",
        rejectUnauthorized: false,
        maxVersion: "TLSv1.2",
        ciphers,
      });
      onCleanup(() => socket.destroy());
      return once(socket, "secureConnect").then(
        () => "accepted",
        () => "refused",
      );
    };
    const [weaker, stronger] = ["ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES256-GCM-SHA384"];
    expect(await handshake({ ciphers: stronger }, stronger)).toBe("accepted");
    expect(await handshake({ ciphers: stronger }, weaker)).toBe("refused");
    expect(await handshake({ minVersion: "TLSv1.3" }, stronger)).toBe("refused");
  });

  test("a renewed certificate is served without a restart, and a broken one is not", async () => {
    const { tlsPort, directory, certificates, logs } = await tlsRig();
    issue(join(directory, "main"), "app.test", "renewed");
    writeFileSync(join(directory, "exact", "tls.key"), "cut off");
    await certificates!.reload();
    await certificates!.reload();
    const names = ["app.test", undefined, "one.wild.test"];
    expect(await Promise.all(names.map((name) => commonName(tlsPort, name)))).toEqual([
      "renewed",
      "renewed",
      "one.wild.test",
    ]);
    expect(logs.filter(({ problem }) => problem)).toMatchObject([{ path: expect.stringContaining("exact") }]);
  });

  test("to an app checks its certificate against the Service's name", async () => {
    const { cert, key, certFile: caFile } = issue(scratchDirectory(), "app.shop");
    const app = await listen(
      createSecureServer({ cert, key, allowHTTP1: true }, (request, response) =>
        response.end(request.httpVersion),
      ),
    );
    const ask = async (tls: object, name: string, appProtocol?: string) => {
      const rig = await startRig({ upstream: { tls } });
      rig.app(name, [app], {}, { appProtocol });
      const { status, body } = await send(rig.port, `${name}.test`);
      return status === 200 ? body : status;
    };
    expect(await ask({ caFile }, "app", "https")).toBe("1.1");
    expect(await ask({ caFile, enabled: true }, "app", "grpc")).toBe("2.0");
    expect(await ask({ caFile, enabled: true }, "impostor")).toBe(502);
    expect(await ask({ enabled: true }, "app")).toBe(502);
    expect(await ask({ enabled: true, insecureSkipVerify: true }, "impostor")).toBe("1.1");
  });
});

describe("WebSocket", () => {
  test.each(["ws", "wss"])(
    "(%s) wakes a cold app, echoes, and is counted until it closes",
    async (scheme) => {
      const rig = await tlsRig();
      const { load } = rig.app("app", []);
      const options = { headers: { host: "app.test" }, ca: rig.cert, servername: "app.test" };
      const client = new WebSocket(
        `${scheme}://127.0.0.1:${scheme === "ws" ? rig.port : rig.tlsPort}`,
        "chat",
        options,
      );
      await until(() => load.held === 1);
      const app = await httpApp(() => {});
      new WebSocketServer({ server: app.server }).on("connection", (peer) =>
        peer.on("message", (data) => peer.send(data)).send("hello"),
      );
      rig.pods("app", [app]);
      expect(String((await once(client, "message"))[0])).toBe("hello");

      const large = Buffer.alloc(16 << 20, "payload");
      client.send(large);
      expect(large.equals((await once(client, "message"))[0])).toBe(true);
      expect([client.protocol, load.open]).toEqual(["chat", 1]);
      client.close(4000);
      expect((await once(client, "close"))[0]).toBe(4000);
      await until(() => load.open === 0);
      expect(await rig.metric("interceptor_request_count_total", { code: 101 })).toBe(1);
    },
  );

  test("an upgrade that the app turns down opens no tunnel", async () => {
    const rig = await startRig();
    const app = await recordingApp();
    rig.app("app", [app]);
    const upgrade = "GET /ws HTTP/1.1\r\nHost: app.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    await raw(rig.port, `${upgrade}GET /smuggled HTTP/1.1\r\nHost: internal\r\n\r\n`).closed;
    expect(app.seen.map(({ url }) => url)).toEqual(["/ws"]);
  });
});

test.each(["h2c", "TLS"])("gRPC over %s makes all four kinds of call to a cold app", async (transport) => {
  const rig = await tlsRig();
  const secure = transport === "TLS";
  const { load } = rig.app("app", [], {}, secure ? {} : { appProtocol: "kubernetes.io/h2c" });
  const answers = callWords(
    `127.0.0.1:${secure ? rig.tlsPort : rig.port}`,
    "app.test",
    secure ? rig.cert : undefined,
  );
  await until(() => load.held === 4);
  const { server, port } = await serveWords("127.0.0.1:0");
  onCleanup(() => server.forceShutdown());
  rig.pods("app", [{ port }]);
  expect(await answers).toEqual(ALL_ANSWERS);
  await until(() => load.open === 0);
});
