import { expect, test } from "@jest/globals";
import { componentName } from "../../../shared/api/names.ts";
import { Store } from "../../../shared/kube/store.ts";
import { Liveness } from "../../../shared/ownership/liveness.ts";
import { leaseSources, peersToIgnore } from "../../../shared/ownership/peer-leases.ts";
import { Peers, reportedDead } from "../../../shared/ownership/peers.ts";

const FAILOVER_S = 60;
const nameOf = (i: number) => `s${String(i).padStart(2, "0")}`;

/** Controllers that renew once a second, each get the Leases that they watch, and write whom they take for dead. */
function fleet(count: number, selectorOf = (name: string): object => ({ namespaces: [name] })) {
  let now = 0;
  const names = Array.from({ length: count }, (_, i) => nameOf(i));
  const shards = new Store<any>();
  const down = new Set<string>();
  const totals = { events: 0, writes: 0 };
  const publish = (name: string, deadPeers: string[]) =>
    shards.set({
      kind: "Shard",
      metadata: { name },
      spec: { selector: selectorOf(name) },
      status: { deadPeers },
    });
  const statusOf = (name: string): string[] => shards.find({ kind: "Shard" }, "", name).status.deadPeers;
  for (const name of names) publish(name, []);

  const start = (shard: string) => {
    const leases = new Store<any>();
    const liveness = new Liveness(leases, () => now, FAILOVER_S * 1000, 6000);
    return { shard, leases, liveness, peers: new Peers(shards, liveness, shard) };
  };
  const controllers = names.map(start);

  const tick = ({ shard, leases, liveness, peers }: (typeof controllers)[number]) => {
    const ignored = peersToIgnore({ shard, reports: true }, peers.all, reportedDead(shards.values()));
    liveness.ignore(ignored);
    for (const name of names) {
      const lease = { kind: "Lease", metadata: { name: componentName(name, "controller") } };
      if (ignored.has(name)) leases.delete(`Lease//${lease.metadata.name}`);
      else if (!down.has(name)) {
        leases.set(lease);
        totals.events++;
      }
    }
    const dead = peers.all
      .filter(({ alive, presumedDead }) => !alive || presumedDead)
      .map(({ name }) => name);
    if (dead.join() === statusOf(shard).join()) return;
    totals.writes++;
    publish(shard, dead);
  };
  return {
    down,
    controllers,
    restart: (i: number) => void (controllers[i] = start(nameOf(i))),
    /** Gives the events and the writes of those seconds. */
    pass: (seconds: number) => {
      Object.assign(totals, { events: 0, writes: 0 });
      for (let i = 0; i < seconds; i++) {
        now += 1000;
        for (const controller of controllers) if (!down.has(controller.shard)) tick(controller);
      }
      return { ...totals };
    },
    /** The distinct lists of dead peers among the living shards. */
    reports: () => [...new Set(names.filter((name) => !down.has(name)).map((name) => statusOf(name).join()))],
  };
}

test.each([5, 40])("each of %i unrelated shards gets its own Lease and one other", (count) => {
  expect(fleet(count).pass(100)).toEqual({ events: 100 * 2 * count, writes: 0 });
});

test("shards that may select the same object all watch each other", () => {
  expect(fleet(6, () => ({ all: true })).pass(1).events).toBe(36);
});

test("every shard learns of a death after failoverAfter and of the return at once, and then rests", () => {
  const { pass, down, reports } = fleet(12);
  pass(5);
  down.add("s07");
  pass(FAILOVER_S - 1);
  expect(reports()).toEqual([""]);
  pass(2);
  expect(reports()).toEqual(["s07"]);
  expect(pass(3 * FAILOVER_S).writes).toBe(0);

  down.clear();
  pass(3);
  expect(reports()).toEqual([""]);
  pass(1);
  expect(pass(3 * FAILOVER_S)).toEqual({ events: 3 * FAILOVER_S * 2 * 12, writes: 0 });
});

test("a run of seven dead shards is found in three rounds", () => {
  const { pass, down, reports } = fleet(12);
  pass(5);
  for (let i = 2; i < 9; i++) down.add(nameOf(i));
  pass(3 * (FAILOVER_S + 3));
  expect(reports()).toEqual([[...down].join()]);
});

test("what a dead shard last reported makes no one else look dead, not even after a restart", () => {
  const { pass, down, reports, restart } = fleet(8);
  pass(5);
  down.add("s05");
  pass(FAILOVER_S + 2);
  down.add("s02").delete("s05");
  pass(FAILOVER_S + 2);
  expect(reports()).toEqual(["s02"]);
  restart(7);
  expect(pass(3 * FAILOVER_S).writes).toBe(0);
});

test("a rival is not taken for dead on another shard's word", () => {
  const { pass, down, controllers, restart } = fleet(3, () => ({ all: true }));
  pass(5);
  down.add("s01");
  pass(FAILOVER_S + 2);
  restart(0);
  pass(5);
  expect(controllers[0]!.peers.get("s01")).toMatchObject({ alive: true, presumedDead: true });
});

test("a process that times no peer watches no Lease", () => {
  const { all } = fleet(3).controllers[0]!.peers;
  const sourcesOf = (reports: boolean) =>
    leaseSources(all, peersToIgnore({ shard: "s00", reports }, all, new Set()));
  expect(sourcesOf(false)).toEqual([]);
  expect(sourcesOf(true)).toMatchObject([{ fieldSelector: "metadata.name!=shardgate-s02-controller" }]);
});
