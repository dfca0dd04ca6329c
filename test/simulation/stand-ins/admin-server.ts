/** Both ends of the admin ports, and the scaler's gRPC port, without sockets. */
import { current } from "./current.ts";

const TIMEOUT_MS = 2000;

export async function serveAdmin(): Promise<void> {}

/** There is no KEDA to call it. */
export async function serveKeda(): Promise<void> {}

export function probes(): object {
  return {};
}

export function askInterceptors(pods: { address: string; ready: boolean }[], key: string) {
  const { scheduler, pods: all } = current.world;
  const ask = async (address: string) => {
    const pod = all.find((candidate) => candidate.address === address);
    const hung = pod?.parked !== undefined;
    return scheduler.call(hung ? TIMEOUT_MS / 2 : scheduler.random.between(0.2, 5), () =>
      !pod?.admin || pod.dead || pod.parked || hung ? "silent" : pod.report(key),
    );
  };
  return Promise.all(pods.map(async ({ address, ready }) => ({ ready, report: await ask(address) })));
}
