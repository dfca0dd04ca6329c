/** Several interceptors, of one shard or more, that share slots over loopback and serve the same objects and pods. */
import { setTimeout } from "node:timers";
import { fetchRoster, slotsServer } from "../../../../services/interceptor/slots/slots-port.ts";
import { Store } from "../../../../shared/kube/store.ts";
import { httpApp, listen } from "./apps.ts";
import type { Pod } from "./rig.ts";
import { startShard } from "./shard.ts";

export const LIMIT = "shardgate.dev/max-concurrency-per-pod";

export type Interceptor = Awaited<ReturnType<ReturnType<typeof fleet>["start"]>>;

export function fleet(values = {}) {
  const objects = new Store<any>();
  const interceptors: any[] = [];
  const services = new Map<string, Pod[]>();
  const rosters = new Map<string, { address: string; port: number; ready: boolean }[] | "unreachable">();
  const announce = () => interceptors.forEach(({ server }) => server.slots.onRosterChange());
  const list = (interceptor: any, service: string) => {
    interceptor.service(service);
    interceptor.pods(service, services.get(service));
  };

  return {
    rosters,

    async start(shard = "here") {
      // It is listed only once it listens.
      const waiting = Promise.withResolvers<void>();
      const slotHolders = {
        shard,
        keepsLimits: (name: string) => rosters.has(name),
        async rosterOf(name: string) {
          await waiting.promise;
          const roster = rosters.get(name)!;
          if (roster === "unreachable") throw new Error("no route to the shard");
          return name === shard ? roster : fetchRoster(roster[0]!.address, roster[0]!.port);
        },
      };
      const rig = await startShard({ name: shard, objects, values, slotHolders });
      const slotsPort = await listen(slotsServer(rig.server.slots, slotHolders));
      const entry = { address: slotsPort.host, port: slotsPort.port, ready: true };
      rosters.set(shard, [...((rosters.get(shard) as (typeof entry)[] | undefined) ?? []), entry]);
      waiting.resolve();
      for (const service of services.keys()) list(rig, service);
      interceptors.push(rig);
      announce();
      return {
        ...rig,
        slotsPort,
        setReady(ready: boolean) {
          entry.ready = ready;
          announce();
        },
      };
    },

    pods(service: string, pods: Pod[]) {
      services.set(service, pods);
      for (const interceptor of interceptors) list(interceptor, service);
    },

    /** Creates or edits a route object. Call `pods` afterwards. */
    async object(name: string, limit: number | undefined, { annotations = {}, ...options }: any = {}) {
      const all = { ...(limit !== undefined && { [LIMIT]: String(limit) }), ...annotations };
      const pods = services.get(options.service ?? name) ?? [];
      await interceptors[0].object(name, { ...options, pods, annotations: all });
    },
  };
}

/** A pod that counts its open requests itself. It answers at once, after `?ms=`, or with `?wait` when told to. */
export async function countingPod(name: string) {
  const state = { open: 0, peak: 0, paths: [] as string[], waiting: [] as (() => void)[] };
  const app = await httpApp((request, response) => {
    const { pathname, searchParams } = new URL(request.url!, "http://pod");
    state.paths.push(pathname);
    state.peak = Math.max(state.peak, ++state.open);
    const answer = () => {
      state.open--;
      response.end(name);
    };
    if (searchParams.has("wait")) state.waiting.push(answer);
    else if (searchParams.has("ms")) setTimeout(answer, Number(searchParams.get("ms")));
    else answer();
  });
  return Object.assign(state, {
    name,
    host: app.host,
    port: app.port,
    server: app.server,
    sockets: app.sockets,
  });
}
