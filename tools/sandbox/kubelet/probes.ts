import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { V1Container, V1Probe } from "@kubernetes/client-node";

/** Until a container first passes, it is probed this often instead of at the probe's period. */
const EAGER_MS = 25;

/** Runs a container's HTTP and TCP probes until `signal` aborts. Other kinds of probe always pass. */
export async function probe(
  container: V1Container,
  host: string,
  { onReadiness, onDead }: { onReadiness: (ready: boolean) => void; onDead: () => void },
  signal: AbortSignal,
): Promise<void> {
  const passes = async ({ httpGet, tcpSocket, timeoutSeconds = 1 }: V1Probe): Promise<boolean> => {
    const target = (httpGet ?? tcpSocket)?.port;
    if (target === undefined) return true;
    const port = container.ports?.find(({ name }) => name === target)?.containerPort ?? Number(target);
    return attempt(host, port, httpGet && (httpGet.path ?? "/"), timeoutSeconds * 1000);
  };
  const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal });

  const untilFirstPass = async (spec: V1Probe): Promise<void> => {
    await pause((spec.initialDelaySeconds ?? 0) * 1000);
    const start = performance.now();
    while (!(await passes(spec))) await pause(Math.min(1000, EAGER_MS + (performance.now() - start) / 20));
    signal.throwIfAborted();
  };
  const monitor = async (spec: V1Probe, report: (healthy: boolean) => void): Promise<void> => {
    for (let failures = 0; ;) {
      await pause((spec.periodSeconds ?? 10) * 1000);
      failures = (await passes(spec)) ? 0 : failures + 1;
      signal.throwIfAborted();
      if (failures === 0 || failures >= (spec.failureThreshold ?? 3)) report(failures === 0);
    }
  };
  const readiness = async (spec: V1Probe): Promise<void> => {
    await untilFirstPass(spec);
    onReadiness(true);
    await monitor(spec, onReadiness);
  };

  try {
    const { startupProbe, readinessProbe = {}, livenessProbe } = container;
    if (startupProbe) await untilFirstPass(startupProbe);
    await Promise.all([
      readiness(readinessProbe),
      livenessProbe && monitor(livenessProbe, (healthy) => healthy || onDead()),
    ]);
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/** Makes a GET request for `path`, or without one just connects. */
async function attempt(host: string, port: number, path: string | undefined, ms: number): Promise<boolean> {
  const signal = AbortSignal.timeout(ms);
  try {
    if (path === undefined) {
      const socket = connect({ host, port, signal }).on("error", () => {});
      await once(socket, "connect");
      socket.destroy();
      return true;
    }
    const request = get({ host, port, path, signal, agent: false }).on("error", () => {});
    const [response] = (await once(request, "response")) as [IncomingMessage];
    return response.resume().statusCode! < 400;
  } catch {
    return false;
  }
}
