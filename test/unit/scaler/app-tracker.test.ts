import { beforeEach, describe, expect, jest, test } from "@jest/globals";
import { AppTracker } from "../../../services/scaler/app-tracker.ts";
import { servesLabel } from "../../../shared/api/names.ts";
import { Autoscalers } from "../../../shared/kube/autoscalers.ts";
import { DirectRoutes } from "../../../shared/kube/direct-routes.ts";
import { Store } from "../../../shared/kube/store.ts";
import { ShardView } from "../../../shared/ownership/shard-view.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { hpa, served, slice } from "./fixtures.ts";

const SHOP = "deployment.apps/store/shop";

// The tracker ends a batch with setImmediate, which the suite leaves real.
beforeEach(() => void jest.useFakeTimers({ doNotFake: ["nextTick", "queueMicrotask"] }));

function setUp(...initial: { resource: any }[]) {
  const [objects, hpas, slices] = [new Store<any>(), new Store<any>(), new Store<any>()];
  for (const { resource } of initial) objects.set(resource);
  const view = new ShardView(
    { name: "ours", selector: { namespaces: ["store"] }, allowedHosts: [] },
    { objects, namespaces: new Store(), namespaceGrants: new Store() },
  );
  const alive = new Set(["theirs"]);
  const peersChanged = new Listeners<any>();
  const directRoutes = new DirectRoutes(new Store(), new Store());
  const ours = { name: "ours", draining: false };
  const peers: any = {
    get: (name: string) => [ours, { name: "theirs" }].find((peer) => peer.name === name),
    isAlive: (name: string) => alive.has(name),
    onChange: peersChanged.add,
  };
  const apps = new AppTracker(
    { view, peers, autoscalers: new Autoscalers(hpas, new Store()), slices, directRoutes },
    { mode: "native", wakeOnRelease: true },
  );
  const events: string[] = [];
  apps.onChange(({ app }) => events.push(`changed ${app.workload?.name ?? app.key}`));
  apps.onRemoved(({ app }) => events.push(`removed ${app.workload?.name ?? app.key}`));
  /** Ends the batch of watch events, and returns what the tracker reported for it. */
  const flush = () => {
    jest.runAllTimers();
    return events.splice(0);
  };
  return { apps, objects, hpas, slices, directRoutes, ours, alive, peersChanged, flush };
}

describe("the App tracker", () => {
  test("knows the cached Apps at once, and rebuilds one once for a batch of changes", () => {
    const { apps, objects, hpas, flush } = setUp(served("a"));
    expect(apps.get(SHOP)?.app.role).toBe("scale");
    for (const name of ["b", "c"]) objects.set(served(name).resource);
    hpas.set(hpa(2));
    expect(flush()).toEqual(["changed shop"]);
    expect(apps.get(SHOP)?.app).toMatchObject({ routes: { length: 3 }, settings: { hpaMin: 2 } });
  });

  test("follows a route object's status, and not an HPA's", () => {
    const { apps, objects, hpas, flush } = setUp(served());
    hpas.set(hpa());
    flush();
    hpas.set({ ...hpa(), status: { currentReplicas: 3 } });
    expect(flush()).toEqual([]);
    objects.set(served("shop", { conditions: [] }).resource);
    expect(flush()).toEqual(["changed shop"]);
    expect(apps.get(SHOP)?.app.served[0]?.resource.status?.conditions).toEqual([]);
  });

  test("has a count read again when told to, and ignores an App that it does not have", () => {
    const { apps, flush } = setUp(served());
    const { cache } = apps.get(SHOP)!;
    cache.beginRead(0)({ replicas: 0, resourceVersion: "1" });
    for (const key of [SHOP, "gone"]) apps.invalidate(key);
    expect(flush()).toEqual(["changed shop"]);
    expect(cache.stale).toBe(true);
  });

  test.each([
    ["is edited", [{ generation: 2 }], false],
    ["is replaced and claimed within one batch", [{ uid: "new" }], true],
    ["is replaced, and claimed later", [{ uid: "new", labels: {} }, { uid: "new" }], true],
  ])("whether the count is read again when the only route object %s", (_, versions, stale) => {
    const { resource } = served();
    const { apps, objects, flush } = setUp(served());
    const { cache } = apps.get(SHOP)!;
    for (const version of versions) {
      cache.beginRead(0)({ replicas: 0, resourceVersion: "1" });
      objects.set({ ...resource, metadata: { ...resource.metadata, ...version } });
      flush();
    }
    expect(apps.get(SHOP)?.cache.stale).toBe(stale);
  });

  test("a drain abandons, once, an App whose route object was replaced, and not one that never had an owner", () => {
    const unowned = ({ resource }: { resource: any }) => ({
      ...resource,
      metadata: { ...resource.metadata, uid: "new", labels: {} },
    });
    const { apps, objects, ours, peersChanged, flush } = setUp(served());
    const abandoned: string[] = [];
    apps.onAbandoned(({ app }) => abandoned.push(app.key));
    objects.set(unowned(served()));
    objects.set(unowned(served("cart", { workload: "cart" })));
    flush();
    expect(abandoned).toEqual([]);

    ours.draining = true;
    for (let i = 0; i < 2; i++) {
      peersChanged.emit();
      flush();
      expect(abandoned).toEqual([SHOP]);
    }
  });

  test("removes an App when its route object names another workload, or is deleted", () => {
    const { apps, objects, flush } = setUp(served());
    const { resource, route } = served("shop", { workload: "cart" });
    objects.set({ ...resource, metadata: { ...resource.metadata, generation: 2 } });
    expect(flush()).toEqual(["removed shop", "changed cart"]);
    objects.delete(route.key);
    expect(flush()).toEqual(["removed cart"]);
    expect([...apps.all()]).toEqual([]);
  });

  test("invalidates the count of only the App whose pods change", () => {
    const { apps, slices, flush } = setUp(served(), served("cart", { workload: "cart", service: "cart" }));
    for (const { cache } of apps.all()) cache.beginRead(0);
    slices.set(slice("ready"));
    expect(flush()).toEqual(["changed shop"]);
    expect([...apps.all()].map(({ app, cache }) => [app.pods, cache.stale])).toEqual([
      ["ready", true],
      [undefined, false],
    ]);
  });

  test("gives the traffic of a route object without a workload to the Apps behind its Service", () => {
    const [bare, shop] = [served("bare", { workload: "" }), served()];
    const { apps } = setUp(bare, shop, served("cart", { workload: "cart", service: "cart" }));
    const keys = (key: string) => apps.byTraffic(key).map(({ app }) => app.key);
    expect(keys(bare.route.key)).toEqual([bare.route.key, SHOP]);
    expect(keys(shop.route.key)).toEqual([SHOP]);
    expect(keys("HTTPScaledObject/store/unknown")).toEqual([]);
  });

  test("sees a handover only while the other shard is alive", () => {
    const { apps, alive, peersChanged, flush } = setUp(
      served("shop", { labels: { [servesLabel("theirs")]: "true" } }),
    );
    expect(apps.get(SHOP)?.app.handingOver).toBe(true);
    alive.clear();
    peersChanged.emit([]);
    flush();
    expect(apps.get(SHOP)?.app.handingOver).toBe(false);
  });

  test("only wakes Apps while a watch is down", () => {
    const { apps, hpas, flush } = setUp(served());
    const roleWhen = (synced: boolean) => {
      hpas.isSynced = () => synced;
      apps.checkSync();
      return [flush().length, apps.get(SHOP)?.app.role];
    };
    expect([true, false, true].map(roleWhen)).toEqual([
      [0, "scale"],
      [1, "wake"],
      [1, "scale"],
    ]);
  });
});
