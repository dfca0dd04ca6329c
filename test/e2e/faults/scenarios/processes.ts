/** Pods that die, hang or keep the wrong time. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { ownerOf, SYSTEM_NAMESPACE } from "../../../../shared/api/names.ts";
import { INTERCEPTOR_ROUTES, LEASES } from "../../../../shared/api/resources.ts";
import type { Mark } from "../../../support/audit.ts";
import { waitFor, type Pod } from "../../../support/index.ts";
import { countsWritten, staysAt } from "../../../support/scaling.ts";
import { routeTo } from "../support/churn.ts";
import { PATIENT, type Scenario, type Stage } from "../support/stage.ts";

const HOUR_MS = 3_600_000;
const BURST = 12;
type Role = "leader" | "follower";

async function controller({ alpha }: Stage, role: Role): Promise<Pod> {
  const leader = await alpha.leader("controller");
  return role === "leader"
    ? leader
    : (await alpha.pods("controller")).find(({ name }) => name !== leader.name)!;
}

/** Makes a burst of objects, and signals the pod once it has written for one. Gives a function that deletes them. */
async function inMidReconcile({ sandbox, red }: Stage, pod: Pod, strike: () => Promise<void>) {
  const mark = await sandbox.audit.mark();
  const objects: any[] = [];
  let struck = false;
  const creating = (async () => {
    while (!struck || objects.length < BURST) {
      const batch = Array.from({ length: 4 }, (_, i) =>
        routeTo(red, `burst-${mark.offset}-${objects.length + i}`),
      );
      objects.push(
        ...(await Promise.all(batch.map((object) => sandbox.kube.create(INTERCEPTOR_ROUTES, object)))),
      );
      if (objects.length >= 10 * BURST) return;
    }
  })();
  await waitFor(async () =>
    (await sandbox.audit.writesSince(mark, { pod: pod.name })).some(({ name }) => name.startsWith("burst-")),
  ).finally(() => (struck = true));
  await Promise.all([strike(), creating]);
  return objects.map(({ metadata: { namespace, name } }) => ({ namespace, name }));
}

async function deleteAll({ sandbox }: Stage, objects: { namespace: string; name: string }[]): Promise<void> {
  for (const metadata of objects) await sandbox.kube.delete(INTERCEPTOR_ROUTES, { metadata });
}

function killController(role: Role): Scenario {
  return {
    name: `the ${role} among the controllers is killed in mid reconcile: no change is lost, and no request fails`,
    short: true,
    kills: true,
    async run(stage) {
      const pod = await controller(stage, role);
      const burst = await inMidReconcile(stage, pod, () => pod.stop("SIGKILL"));
      await stage.catchesUp();
      await stage.restarted(pod, () => pod.start());
      await deleteAll(stage, burst);
    },
  };
}

function pauseController(role: Role): Scenario {
  return {
    name: `the ${role} among the controllers is stopped past its lease and locks: it overwrites nothing newer`,
    short: role === "follower",
    async run(stage) {
      const { sandbox, alpha } = stage;
      const pod = await controller(stage, role);
      const burst = await inMidReconcile(stage, pod, () => pod.signal("SIGSTOP"));
      let mark: Mark;
      try {
        for (const { namespace, name } of burst) {
          const changes = { spec: { rules: [{ hosts: [`newer-${name}.${namespace}.example.com`] }] } };
          await sandbox.patch(INTERCEPTOR_ROUTES, namespace, name, changes);
        }
        await waitFor(async () => (await alpha.leader("controller")).name !== pod.name);
        await stage.catchesUp();
        mark = await sandbox.audit.mark();
      } finally {
        await pod.signal("SIGCONT");
      }
      await waitFor(async () => (await pod.metric("shardgate_redis_up")) === 1);
      await stage.catchesUp();
      // One write may have been on its way. The API server refuses it, unless it creates an Event.
      const accepted = (await sandbox.audit.writesSince(mark, { pod: pod.name })).filter(
        ({ code }) => code < 300,
      );
      expect(
        accepted.filter(({ name, resource }) => name.startsWith("burst-") && resource !== "events"),
      ).toEqual([]);
      await deleteAll(stage, burst);
    },
  };
}

function loseScaler(how: "killed" | "hung"): Scenario {
  return {
    name: `the leading scaler is ${how}: apps still wake, and none is scaled down wrongly`,
    kills: true,
    async run(stage) {
      const { sandbox, alpha, warm } = stage;
      await alpha.upgrade({ scaler: { replicas: 2 } });
      await stage.asleep();
      const mark = await sandbox.audit.mark();
      const leader = await alpha.leader("scaler");
      await (how === "killed" ? leader.stop("SIGKILL") : leader.signal("SIGSTOP"));
      try {
        await stage.wakes();
        await waitFor(async () => (await alpha.leader("scaler")).name !== leader.name);
        await stage.asleep();
        await stage.wakes();
      } finally {
        await (how === "killed" ? leader.start() : leader.signal("SIGCONT"));
      }
      await staysAt(warm[0], 1);
      expect(await countsWritten(sandbox, mark, warm[0])).toEqual([]);
    },
  };
}

const killInterceptor: Scenario = {
  name: "an interceptor is killed: only its own requests fail",
  kills: true,
  failsRequests: true,
  moves: false,
  async run(stage) {
    const { alpha, warm, loads } = stage;
    await alpha.upgrade({ interceptor: { replicas: 2 } });
    const [victim, survivor] = (await alpha.pods("interceptor")) as [Pod, Pod];
    const open = async (pod: Pod) =>
      warm[0].request({ via: await pod.url(8080), path: "/?delay=8000" }).then(
        ({ status }) => status,
        () => "cut",
      );
    const requests = Promise.all([open(victim), open(survivor)]);
    await loads[0]!.more(10);
    expect(loads.flatMap(({ result }) => result.failures)).toEqual([]);

    await victim.stop("SIGKILL");
    expect(await requests).toEqual(["cut", 200]);
    // Until the gateway has heard that the pod is gone, it sends some new requests there too.
    await waitFor(async () => {
      const before = loads[0]!.result.failures.length;
      await loads[0]!.more(20);
      expect(loads[0]!.result.failures).toHaveLength(before);
    });
    const failed = loads.map(({ result }) => result.failures.length);
    await stage.restarted(victim, () => victim.start());
    await loads[0]!.more(40);
    expect(loads.map(({ result }) => result.failures.length)).toEqual(failed);
    expect(loads[1]!.result.failures).toEqual([]);
    for (const failure of loads[0]!.result.failures) expect(failure).toMatch(/ 502 /);
    await alpha.upgrade({ interceptor: { replicas: 1 } });
  },
};

const loseShard: Scenario = {
  name: "a whole shard is lost, and comes back: its objects fail over and return, with one owner each",
  kills: true,
  failsRequests: true,
  moves: false,
  async run(stage) {
    const { sandbox, beta, warm, loads, blue } = stage;
    const owners = async () =>
      new Set((await sandbox.kube.list(INTERCEPTOR_ROUTES, { namespace: blue })).map(ownerOf));
    const pods = await beta.pods();
    await Promise.all(pods.map((pod) => pod.stop("SIGKILL")));
    let failed = 0;
    try {
      await waitFor(async () => {
        expect(await warm[1].owner()).toBe("alpha");
        expect(await owners()).not.toContain("beta");
        expect((await warm[1].request()).status).toBe(200);
      }, PATIENT);
      await loads[1]!.more(5);
      failed = loads[1]!.result.failures.length;
    } finally {
      await Promise.all(pods.map((pod) => pod.start()));
    }
    await waitFor(async () => expect(await warm[1].owner()).toBe("beta"), PATIENT);
    await stage.catchesUp();
    expect(loads[0]!.result.failures).toEqual([]);
    expect(loads[1]!.result.failures.slice(failed)).toEqual([]);
  },
};

const skewClocks: Scenario = {
  name: "clocks are an hour apart: elections and handovers are unaffected",
  kills: true,
  async run(stage) {
    const { sandbox, alpha, beta, red } = stage;
    const skew = (pod: Pod, ms: number): Promise<void> => {
      writeFileSync(join(stage.skewFolder, pod.name), String(ms));
      return stage.restarted(pod, () => pod.signal("SIGTERM"));
    };
    const lease = async (shard: string) =>
      (await sandbox.kube.get<any>(LEASES, SYSTEM_NAMESPACE, `shardgate-${shard}-controller`)).spec;
    const [slow, fast] = (await alpha.pods("controller")) as [Pod, Pod];
    const [other] = (await beta.pods("controller")) as [Pod];
    await skew(slow, -HOUR_MS);
    await skew(fast, HOUR_MS);
    await skew(other, HOUR_MS);

    // The follower's clock says that the lease ran out two hours ago, and beta's that alpha has long been dead.
    await waitFor(async () => (await alpha.leader("controller")).name === slow.name);
    await waitFor(async () => {
      const apart =
        Date.parse((await lease("beta")).renewTime) - Date.parse((await lease("alpha")).renewTime);
      expect(apart / HOUR_MS).toBeCloseTo(2, 1);
    });
    const { leaseTransitions } = await lease("alpha");
    await stage.moreChanges(40);
    await stage.catchesUp();
    expect((await lease("alpha")).leaseTransitions).toBe(leaseTransitions);
    expect((await alpha.object()).status?.deadPeers).toEqual([]);
    expect((await beta.object()).status?.deadPeers).toEqual([]);

    // Timers that were set while the clock was ahead must not fire an hour late once it is right again.
    await stage.churn.stop();
    const movers = Array.from({ length: 8 }, (_, i) => routeTo(red, `skewed-${i}`));
    for (const object of movers) await sandbox.kube.create(INTERCEPTOR_ROUTES, object);
    await stage.converged();
    for (const { metadata } of movers)
      await sandbox.patch(INTERCEPTOR_ROUTES, red, metadata.name, {
        metadata: { labels: { track: "beta" } },
      });
    await sleep(stage.random.between(1500, 2500));
    await fast.signal("SIGKILL").finally(() => writeFileSync(join(stage.skewFolder, fast.name), "0"));
    await stage.catchesUp();
    await deleteAll(
      stage,
      movers.map(({ metadata }) => metadata),
    );
    for (const pod of [slow, other]) await skew(pod, 0);
  },
};

export const PROCESS_FAULTS: Scenario[] = [
  killController("leader"),
  killController("follower"),
  pauseController("leader"),
  pauseController("follower"),
  loseScaler("killed"),
  loseScaler("hung"),
  killInterceptor,
  loseShard,
  skewClocks,
];
