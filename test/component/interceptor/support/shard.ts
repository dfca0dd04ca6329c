/** The request path behind the shard's real view, whose stores the test fills. */
import { Limits } from "../../../../services/interceptor/control/limits.ts";
import type { SlotsCluster } from "../../../../services/interceptor/slots/slots.ts";
import type { RelayCluster } from "../../../../services/interceptor/control/relay/relays.ts";
import { syncRoutes } from "../../../../services/interceptor/control/sync-routes.ts";
import { Store } from "../../../../shared/kube/store.ts";
import { Peers } from "../../../../shared/ownership/peers.ts";
import { parseSelector } from "../../../../shared/api/shard.ts";
import { ShardView } from "../../../../shared/ownership/shard-view.ts";
import { Splits } from "../../../../shared/model/splits.ts";
import { recordingApp } from "./apps.ts";
import { send } from "./clients.ts";
import { named, startRig } from "./rig.ts";

let generation = 0;

export const SPLIT_ID = (head: string) => `split-uid/InterceptorRoute/${head}`;

/** With `cluster`, the shard relays. */
export async function startShard({
  name: self = "here",
  allowedHosts = [] as any[],
  values = {},
  objects = new Store<any>(),
  shards = new Store<any>(),
  cluster = undefined as RelayCluster | undefined,
  slotHolders = undefined as SlotsCluster | undefined,
} = {}) {
  const rig = await startRig(values, { cluster, slotHolders });
  const splitStore = new Store<any>();
  const selector = parseSelector({ namespaces: ["shop", "bank"] });
  const environments = new Store<any>();
  const peers = new Peers(shards);
  const view = new ShardView(
    { name: self, selector, allowedHosts },
    { objects, environments, namespaces: new Store(), namespaceGrants: new Store() },
    peers,
  );
  for (const name of ["here", "there"]) {
    shards.set({
      kind: "Shard",
      metadata: { name, annotations: { "shardgate.dev/environments": "true" } },
      spec: { selector: { all: true }, proxy: { namespace: name, service: "proxy" } },
    });
  }
  const splits = new Splits(splitStore, view, peers);
  const limits = new Limits(self, (needed) => rig.server.slots.setNeeded(needed));
  syncRoutes(rig.server.router, { view, peers, splits }, limits);

  return {
    ...rig,
    view,
    splits,
    objects,
    splitStore,
    shards,

    /** Creates or edits a route object. Unless `pods` says otherwise, its app answers its name. */
    async object(qualified: string, options: any = {}) {
      const { name, namespace } = named(qualified);
      const {
        kind = "InterceptorRoute",
        hosts = [`${name}.test`],
        paths,
        owner = self,
        serves = [owner],
        year = 2020,
        readyFor,
        service = name,
      } = options;
      const app = await recordingApp(service);
      rig.service(`${namespace}/${service}`);
      rig.pods(`${namespace}/${service}`, options.pods ?? [app]);
      objects.set({
        kind,
        metadata: {
          name,
          namespace,
          uid: qualified,
          generation: ++generation,
          creationTimestamp: `${year}-01-01T00:00:00Z`,
          labels: {
            "shardgate.dev/owner": owner,
            ...Object.fromEntries(serves.map((shard: string) => [`serves.shardgate.dev/${shard}`, ""])),
          },
          annotations: {
            ...(readyFor && { "shardgate.dev/split-ready": `${owner}/${SPLIT_ID(readyFor)}` }),
            ...options.annotations,
          },
        },
        status: options.status,
        spec:
          kind === "InterceptorRoute"
            ? {
                target: { service, port: 80 },
                rules: [{ hosts, paths: paths?.map((value: string) => ({ value })) }],
                scalingMetric: { concurrency: { targetValue: 1 } },
                ...options.spec,
              }
            : { hosts, scaleTargetRef: { name, service, port: 80 } },
      });
      return app;
    },

    /** Creates or edits the Environment `preview`: db, then api, then web, and a worker that is not waited for. */
    environment(status: object, { spec = {}, annotations = {} } = {}) {
      environments.set({
        kind: "Environment",
        metadata: {
          name: "preview",
          namespace: "shop",
          uid: "preview",
          generation: ++generation,
          labels: { "shardgate.dev/owner": self },
          annotations,
        },
        spec: {
          routes: ["web"],
          workloads: [
            { name: "db", kind: "StatefulSet", service: "db" },
            { name: "api", service: "api", after: ["db"] },
            { name: "web", service: "web", after: ["api"] },
            { name: "worker", after: ["db"] },
          ],
          ...spec,
        },
        status,
      });
    },

    split(weights: Record<string, number>, percents: Record<string, number> = {}, mirrorBy = "interceptor") {
      const members = (shares: Record<string, number>, field: string) =>
        Object.entries(shares).map(([name, share]) => ({ name, kind: "InterceptorRoute", [field]: share }));
      splitStore.set({
        kind: "TrafficSplit",
        metadata: { name: "split", namespace: "shop", uid: "split-uid" },
        status: {
          accepted: { backends: members(weights, "weight"), mirrors: members(percents, "percent"), mirrorBy },
        },
      });
    },

    /** The name of the app that answers, or the status if none does. */
    async ask(host: string, options: object = {}) {
      const { status, body } = await send(rig.port, host, options);
      return status === 200 ? body : status;
    },
  };
}
