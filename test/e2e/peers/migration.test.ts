/** The steps of docs/migration.md, in and back out, under load and beside the running add-on and KEDA. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { type App, type Load, type ShardRelease, usePrivateSandbox, waitFor } from "../../support/index.ts";
import {
  ADD_ON_ADMIN,
  ADD_ON_PROXY,
  ADD_ON_SCALER,
  type AddOn,
  startAddOn,
  startKeda,
} from "../../support/peers.ts";
import { fallsAsleep, ownScaledObject, reaches, scaledObjectOf } from "../../support/scaling.ts";

const KEDA_MS = 120_000;
const STEP_MS = 400_000;

describe.each(["native", "keda"])("migrating to %s mode", (mode) => {
  const sb = usePrivateSandbox();
  let addOn: AddOn;
  let shard: ShardRelease;
  let namespace: string;
  let via: string;
  /** One of each kind is always busy, and one of each sleeps between the steps. */
  let busy: App[], sleepers: App[];
  let loads: Load[];
  let pods: string[];

  const busyPods = async () =>
    (await Promise.all(busy.map((app) => app.pods()))).flat().map(({ name }) => name);
  const kubectl = (...args: string[]) => sb.kubectl("--namespace=keda", ...args);

  async function point(service: string, port: number, selector: object) {
    const patch = [
      { op: "replace", path: "/spec/selector", value: selector },
      { op: "replace", path: "/spec/ports/0/targetPort", value: port },
    ];
    await kubectl("patch", "service", service, "--type=json", `--patch=${JSON.stringify(patch)}`);
  }
  const ours = (component: string) => ({
    "app.kubernetes.io/instance": "successor",
    "app.kubernetes.io/component": component,
  });

  /** Sleeping apps go to zero and wake, which takes longer than a busy one would need to be put to sleep by mistake. */
  async function allIsWell() {
    await Promise.all(
      sleepers.map(async (app) => {
        await fallsAsleep(app, KEDA_MS);
        expect((await app.request({ via, timeoutMs: KEDA_MS })).json?.app).toBe(app.name);
        await reaches(app, 0, KEDA_MS);
      }),
    );
    expect(loads.flatMap(({ result }) => result.failures)).toEqual([]);
    expect(await busyPods()).toEqual(pods);
  }

  async function moveIn() {
    await addOn.scale("operator", 0);
    const values = {
      selector: { namespaces: [namespace] },
      gateway: { parentRefs: [] },
      scaling: { mode, addOnInterceptors: ADD_ON_ADMIN },
    };
    shard = await sb.installShard("successor", values, { namespace: "keda" });
    await waitFor(async () => (await busy[0]!.condition())?.reason === "Served");
  }

  async function moveServices() {
    await point(ADD_ON_SCALER, 9090, ours("scaler"));
    await addOn.scale("scaler", 0);
    await point(ADD_ON_PROXY, 8080, ours("interceptor"));
  }

  beforeAll(async () => {
    const theirCrds = join(process.env.SHARDGATE_CRDS ?? "", "http-add-on");
    if (!existsSync(theirCrds))
      throw new Error("set SHARDGATE_CRDS to a folder with the add-on's CRDs in http-add-on/");
    await sb.kubectl("replace", `--filename=${theirCrds}`);
    namespace = await sb.namespace("apps");
    await startKeda(sb);
    addOn = await startAddOn(sb);
    via = await addOn.proxy();

    const bothKinds = async (): Promise<App[]> => {
      const generated = await sb.app({ namespace, spec: { scaledownPeriod: 5 } });
      const own = await sb.app({ namespace, kind: "InterceptorRoute" });
      const trigger = { scalerAddress: `${ADD_ON_SCALER}.keda:9090`, interceptorRoute: own.name };
      await sb.apply(ownScaledObject(own, trigger, { cooldownPeriod: 5, pollingInterval: 2 }));
      return [generated, own];
    };
    [busy, sleepers] = [await bothKinds(), await bothKinds()];
    // The add-on sees only requests that are open when it looks, so these overlap.
    loads = busy.flatMap((app) =>
      [50, 1700, 2900].map((delay) =>
        app.load({ via, path: `/?delay=${delay}`, concurrency: 1, intervalMs: 1 }),
      ),
    );
    await Promise.all(loads.map((load) => load.more(2)));
    pods = await busyPods();
  }, STEP_MS);

  test(
    "the shard takes over scaling while all traffic still passes through the add-on",
    async () => {
      await moveIn();
      await allIsWell();
      expect(await shard.metric("interceptor", "interceptor_request_count_total")).toBe(0);
      expect(await busy[0]!.httpRoutes()).toEqual([]);
    },
    STEP_MS,
  );

  test(
    "the old Services lead to the shard",
    async () => {
      await moveServices();
      await allIsWell();
      expect(await shard.metric("interceptor", "interceptor_request_count_total")).toBeGreaterThan(0);
    },
    STEP_MS,
  );

  test(
    "the way back",
    async () => {
      await addOn.scale("scaler", 1);
      await point(ADD_ON_PROXY, 8080, { app: "keda-add-ons-http-interceptor" });
      await waitFor(async () => (await shard.metric("interceptor", "interceptor_request_concurrency")) === 0);
      await point(ADD_ON_SCALER, 9090, { app: ADD_ON_SCALER });
      await kubectl("scale", "deployment", "shardgate-successor-controller", "--replicas=0");
      await waitFor(async () => (await shard.pods("controller")).length === 0);
      await addOn.scale("operator", 1);
      await waitFor(async () => {
        const { spec } = await scaledObjectOf(sb, busy[0]!);
        expect(spec.triggers[0].metadata.scalerAddress).toBe(`${ADD_ON_SCALER}.keda:9090`);
      });
      await shard.uninstall("--no-hooks");
      await allIsWell();
    },
    STEP_MS,
  );

  test(
    "in again, and for good: the shard's release adopts the Services, and objects can be deleted",
    async () => {
      await moveIn();
      await moveServices();
      await shard.upgrade(
        {
          interceptor: { service: { name: ADD_ON_PROXY } },
          scaler: { service: { name: ADD_ON_SCALER } },
          scaling: { addOnInterceptors: null },
        },
        { args: ["--take-ownership", "--force-conflicts"] },
      );
      await addOn.scale("interceptor", 0);
      await allIsWell();

      for (const load of loads) expect((await load.stop()).failures).toEqual([]);
      console.log(
        `${mode}: ${loads.reduce((sum, { result }) => sum + result.total, 0)} requests, none failed`,
      );
      expect((await sleepers[0]!.object()).metadata.finalizers).toBeUndefined();
      await sleepers[0]!.delete();
      await waitFor(() => expect(sleepers[0]!.object()).rejects.toThrow("there is no"));
      await reaches(sleepers[0]!, 1);
    },
    STEP_MS,
  );
});
