import { choice, duration, flag, integer, list, section, strictObject, text } from "./fields.ts";
import { openTelemetrySettings } from "./opentelemetry.ts";
import { useSettings } from "./use.ts";
import type * as z from "zod";

const KIB = 1024;
const MIB = 1024 * KIB;
const MAX_TRUSTED_HOPS = 16;

export const interceptorSettings = strictObject({
  timeouts: section({
    request: duration("0s").describe(
      "Whole request, from arrival to the last byte. 0s is no limit. A route object can override it.",
    ),
    readiness: duration("0s").describe(
      "Wait for a ready pod, or for a slot in one. 0s is no limit, or 30s with a fallback Service. A route object can override it.",
    ),
    responseHeader: duration("300s").describe(
      "From the end of the request to the app's response header. 0s is no limit. A route object can override it.",
    ),
    connect: duration("500ms").describe("One attempt to connect to a pod. 0s is no limit."),
    connectRetry: duration("60s", { min: "1ms" }).describe(
      "How long failed connects are retried for a request that has no request timeout.",
    ),
  }),
  holding: section({
    maxPerRoute: integer(1000, { min: 1 }).describe(
      "Held requests per route object and replica, unless it sets coldStart.maxPendingRequests.",
    ),
    maxPerNamespace: integer(2000, { min: 1 }).describe("Held requests per namespace and replica."),
    maxTotal: integer(10_000, { min: 1 }).describe("Held requests per replica."),
    maxBodyBytes: integer(128 * MIB).describe(
      "Memory for the first bytes of held requests' bodies. A namespace gets the same share of it as of maxTotal.",
    ),
    releasePeriod: duration("30s").describe(
      "The longest that part of a burst is kept for pods that are still starting. 0s sends it all to the first ready pod.",
    ),
    retryAfter: duration("5s", { min: "1s" }).describe("Retry-After on a 503 for a request over a cap."),
  }),
  clients: section({
    maxHeaderBytes: integer(128 * KIB, { min: KIB, max: 16 * MIB }).describe(
      "Size of a request's or a response's header section. Larger requests get 431.",
    ),
    headerTimeout: duration("60s", { min: "1s" }).describe(
      "Time to finish a TLS handshake or a request's header section.",
    ),
    idleTimeout: duration("3700s", { min: "1s" }).describe(
      "A client connection with no request is closed after this. Keep it above the gateway's own, which is an hour for Envoy.",
    ),
    maxStreams: integer(1000, { min: 1 }).describe("Concurrent streams per HTTP/2 connection."),
    maxOpenPerNamespace: integer(0).describe(
      "Open requests per namespace and replica, with held ones and WebSockets. Further ones get 503. 0 leaves it to the memory budget.",
    ),
    trustedHops: integer(1, { max: MAX_TRUSTED_HOPS }).describe(
      "Proxies before the interceptor that append to X-Forwarded-For, from which a client's address is taken. 1 is the gateway alone.",
    ),
    frontTrustedHops: integer(0, { max: MAX_TRUSTED_HOPS }).describe(
      "The same for front Services. 0 ignores X-Forwarded-For, because any pod can call such a Service.",
    ),
  }),
  use: useSettings,
  upstream: section({
    address: choice(["pod", "service"]).describe(
      "Send to pod IPs, or to the Service's cluster IP, as service meshes need.",
    ),
    hostHeader: choice(["original", "service"]).describe(
      "The Host that apps get: the client's, or their Service's name and port, which Istio routes by.",
    ),
    idleTimeout: duration("30s", { min: "1ms" }).describe(
      "An unused connection to a pod is closed after this.",
    ),
    maxIdleConnections: integer(256).describe("Unused connections kept per pod."),
    tls: section({
      enabled: flag(false).describe(
        "Use TLS to every app, not only to Service ports with appProtocol https.",
      ),
      caFile: text().describe(
        "PEM file of authorities to trust besides the public ones. Reloaded on change.",
      ),
      certFile: text().describe(
        "PEM file of a client certificate, for apps that ask for one. Reloaded on change.",
      ),
      keyFile: text().describe("PEM file of that certificate's key. Reloaded on change."),
      insecureSkipVerify: flag(false).describe("Accept any certificate from apps."),
    }),
  }),
  tls: section({
    enabled: flag(false).describe("Serve TLS on the TLS port."),
    secrets: list(text()).describe(
      "TLS Secrets that the chart mounts under the directory. The first serves clients whose name none matches.",
    ),
    directory: text("/etc/shardgate/tls").describe(
      "Searched, with its subfolders, for NAME.crt and NAME.key pairs. Reloaded on change.",
    ),
    minVersion: choice(["TLSv1.2", "TLSv1.3"]).describe("Oldest TLS version accepted."),
    ciphers: text().describe("OpenSSL cipher list. Empty takes Node's default."),
  }),
  mirroring: section({
    maxBodyBytes: integer(MIB).describe("A request with a larger body is not copied."),
    maxPerMirror: integer(100, { min: 1 }).describe(
      "Unfinished copies per mirror. Further ones are dropped.",
    ),
    maxTotalBytes: integer(32 * MIB).describe("Memory for all unfinished copies. Further ones are dropped."),
    timeout: duration("60s", { min: "1ms" }).describe("A copy is abandoned after this, cold start included."),
  }),
  shutdown: section({
    delay: duration("5s").describe(
      "After SIGTERM, turn unready and keep accepting until no request has come for this long.",
    ),
    maxDelay: duration("20s").describe("The most that requests which keep coming can stretch the delay to."),
    drainTimeout: duration("30s").describe("Then wait this long for open requests. 0s is no limit."),
  }),
  relayPeriod: duration("1h").describe(
    "How long requests for an app that has left the shard are passed on to its new shard, for a gateway that lags. 0s turns that off.",
  ),
  coldStartHeader: flag(true).describe("Add X-KEDA-HTTP-Cold-Start to the app's answers."),
  accessLog: flag(false).describe("Log one line per request."),
  ...openTelemetrySettings,
});

export type InterceptorSettings = z.output<typeof interceptorSettings>;
