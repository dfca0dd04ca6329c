import { type ClientHttp2Session, connect } from "node:http2";
import { messageOf } from "../../../shared/runtime/log.ts";
import { SESSION_WINDOW, sessionOptions } from "../http/http2.ts";
import { superviseSession } from "../http/http2-watchdog.ts";
import { surviveGoAway } from "../http/http2-workarounds.ts";
import { SessionAccount } from "../memory/session-account.ts";
import { http2SessionBytes } from "../memory/sizes.ts";
import type { CallObserver } from "./call.ts";
import type { Endpoint } from "./endpoint.ts";
import { Http2Call } from "./http2-call.ts";

/** Stream numbers end at 2^31, so a busy connection is replaced well before. */
const MAX_CALLS = 2 ** 29;

interface Session {
  readonly http2: ClientHttp2Session;
  readonly account: SessionAccount;
  calls: number;
}

/** The HTTP/2 connections to one endpoint: one, and more only while the app's stream limit is reached. */
export class Http2Pool {
  readonly #endpoint: Endpoint;
  readonly #secure: boolean;
  readonly #sessions = new Set<Session>();
  /** The calls that wait for the connection being made. */
  #waiting: Set<CallObserver> | undefined;
  #closed = false;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
    this.#secure = endpoint.address.serverName !== undefined;
  }

  open(observer: CallObserver): void {
    const session = this.#sessions.values().find(hasRoom);
    if (session !== undefined) return this.#start(session, observer);
    if (this.#waiting === undefined) this.#connect((this.#waiting = new Set()), observer.namespace);
    const waiting = this.#waiting.add(observer);
    observer.onWaiting(() => waiting.delete(observer));
  }

  /** Closes the idle connections. Calls in progress finish. */
  close(): void {
    this.#closed = true;
    for (const session of this.#sessions) if (session.account.streams === 0) session.http2.close();
  }

  #start(session: Session, observer: CallObserver): void {
    const onClose = (): void => {
      session.account.streams--;
      if (session.account.streams === 0 && (this.#closed || session.calls >= MAX_CALLS))
        session.http2.close();
    };
    let call: Http2Call;
    try {
      call = new Http2Call(session.http2, observer, {
        secure: this.#secure,
        reused: session.calls++ > 0,
        account: session.account,
        onClose,
      });
    } catch (error) {
      return observer.onFailure("broken", `the request cannot be sent over HTTP/2: ${messageOf(error)}`);
    }
    session.account.onStream();
    observer.onOpen(call);
  }

  #connect(waiting: Set<CallObserver>, namespace: string): void {
    const { clients, upstream } = this.#endpoint.dialer.settings;
    // The calls are taken one by one, because serving one can cancel another.
    const take = (serve: (observer: CallObserver) => void): void => {
      if (this.#waiting === waiting) this.#waiting = undefined;
      for (const observer of waiting) {
        waiting.delete(observer);
        serve(observer);
      }
    };
    const socket = this.#endpoint.dial({
      protocol: "h2",
      onFailure: (failure, detail) => take((observer) => observer.onFailure(failure, detail)),
      onConnect: () => {
        const http2 = connect("http://app", {
          ...sessionOptions(clients.maxHeaderBytes),
          settings: { enablePush: false, maxHeaderListSize: clients.maxHeaderBytes },
          createConnection: () => socket,
        });
        superviseSession(http2, socket);
        surviveGoAway(http2);
        // Node only half-closes a session that has ended, and an app may never close its side.
        socket.once("finish", () => socket.destroy());
        const bytes = http2SessionBytes(this.#secure, clients.maxHeaderBytes);
        const account = new SessionAccount(this.#endpoint.dialer.memory, socket, bytes, namespace);
        const session: Session = { http2, account, calls: 0 };
        let detail = "the app closed the connection";
        http2.on("error", (error: Error) => (detail = error.message));
        http2.on("close", () => {
          this.#sessions.delete(session);
          take((observer) => observer.onFailure("broken", `HTTP/2 did not start: ${detail}`));
        });
        http2.on("timeout", () => session.account.streams === 0 && http2.destroy());
        http2.setTimeout(upstream.idleTimeout);
        // Only the app's settings say that it speaks HTTP/2, and how many streams it takes.
        http2.once("remoteSettings", () => {
          if (http2.destroyed) return;
          if (http2.remoteSettings.maxConcurrentStreams === 0) return http2.destroy();
          http2.setLocalWindowSize(SESSION_WINDOW);
          this.#sessions.add(session);
          take((observer) => this.open(observer));
          if (this.#closed) this.close();
        });
      },
    });
  }
}

function hasRoom({ http2, account, calls }: Session): boolean {
  if (http2.closed || http2.destroyed || calls >= MAX_CALLS) return false;
  return account.streams < (http2.remoteSettings.maxConcurrentStreams ?? Infinity);
}
