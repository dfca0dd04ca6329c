import { connect, type OnReadOpts, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import type { InterceptorSettings } from "../../../shared/config/interceptor.ts";
import { HIGH_WATER_MARK } from "../http/http1-writer.ts";
import type { Address } from "../http/message.ts";
import type { MemoryBudget } from "../memory/budget.ts";
import { SharedPools } from "./shared-pools.ts";
import { TlsCredentials } from "./tls-credentials.ts";

const HANDSHAKE_TIMEOUT_MS = 10_000;

export interface DialRequest {
  readonly protocol: "http/1.1" | "h2";
  readonly onread?: OnReadOpts;
  readonly onConnect: () => void;
  readonly onFailure: (failure: "unreachable" | "broken", detail: string) => void;
}

/** Makes connections to apps. */
export class Dialer {
  readonly settings: InterceptorSettings;
  readonly memory: MemoryBudget;
  readonly credentials: TlsCredentials;
  readonly pools: SharedPools;

  constructor(settings: InterceptorSettings, memory: MemoryBudget) {
    this.settings = settings;
    this.memory = memory;
    this.credentials = new TlsCredentials(settings.upstream.tls);
    this.pools = new SharedPools(settings.upstream);
  }

  /** Calls either `onConnect` or `onFailure`, exactly once and never before returning. */
  dial({ host, port, serverName }: Address, { protocol, onread, onConnect, onFailure }: DialRequest): Socket {
    const options = {
      host,
      port,
      onread,
      allowHalfOpen: protocol === "http/1.1",
      highWaterMark: HIGH_WATER_MARK,
    };
    const socket =
      serverName === undefined
        ? connect(options)
        : connectTls({
            ...options,
            servername: serverName,
            ALPNProtocols: [protocol],
            secureContext: this.credentials.context,
            rejectUnauthorized: !this.settings.upstream.tls.insecureSkipVerify,
          });
    let phase: "unreachable" | "broken" | "connected" = "unreachable";
    let detail = "the connection closed";
    let timer: NodeJS.Timeout | undefined;
    const allow = (ms: number): void => {
      clearTimeout(timer);
      const during = phase;
      // Timers run before I/O. If the process was paused, a connect that has succeeded must be seen first.
      const expire = (): unknown => phase === during && socket.destroy(new Error(`no answer in ${ms} ms`));
      if (ms > 0) timer = setTimeout(() => setImmediate(expire), ms);
    };
    allow(this.settings.timeouts.connect);
    socket.on("error", (error) => (detail = error.message));
    socket.once("connect", () => {
      socket.setNoDelay().setKeepAlive(true, 30_000);
      phase = "broken";
      if (serverName !== undefined) allow(HANDSHAKE_TIMEOUT_MS);
    });
    socket.once(serverName === undefined ? "connect" : "secureConnect", () => {
      clearTimeout(timer);
      phase = "connected";
      onConnect();
    });
    socket.once("close", () => {
      clearTimeout(timer);
      if (phase !== "connected") onFailure(phase, detail);
    });
    return socket;
  }
}
