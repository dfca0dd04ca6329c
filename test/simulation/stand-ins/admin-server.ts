/** Both ends of the admin ports, and the scaler's gRPC port, without sockets. */
import type { Pod } from "../pods.ts";
import { current } from "./current.ts";

const TIMEOUT_MS = 2000;

export async function serveAdmin(): Promise<void> {}

/** There is no KEDA to call it. */
export async function serveKeda(): Promise<void> {}

export function probes(): object {
  return {};
}

/** Gives "silent" if the interceptor does not answer. */
function ask<T>(address: string, read: (pod: Pod) => T): Promise<T | "silent"> {
  const { scheduler, pods } = current.world;
  const pod = pods.find((candidate) => candidate.address === address);
  const hung = pod?.parked !== undefined;
  return scheduler.call(hung ? TIMEOUT_MS / 2 : scheduler.random.between(0.2, 5), () =>
    !pod?.admin || pod.dead || pod.parked || hung ? "silent" : read(pod),
  );
}

export function askInterceptors(pods: { address: string; ready: boolean }[], key: string) {
  return Promise.all(
    pods.map(async ({ address, ready }) => ({ ready, report: await ask(address, (pod) => pod.report(key)) })),
  );
}

/** Besides `askInterceptors`, only the question for the front ports goes this way. */
export async function getFromAdmin({ address }: { address: string }) {
  const body = await ask(address, (pod) => pod.frontPorts?.ready() ?? []);
  if (body === "silent") throw new Error("no answer");
  return { status: 200, body };
}
