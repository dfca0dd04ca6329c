/** Two shards under continuous traffic and churn, and the checks that every fault is followed by. */
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "@jest/globals";
import { NODE_IP } from "../../../../tools/sandbox/layout.ts";
import { ownerOf, servingShards } from "../../../../shared/api/names.ts";
import { HTTP_ROUTES, INTERCEPTOR_ROUTES } from "../../../../shared/api/resources.ts";
import { Random } from "../../../simulation/machine/random.ts";
import { START } from "../../../support/audit.ts";
import {
  usePrivateSandbox,
  waitFor,
  type App,
  type Load,
  type Pod,
  type Sandbox,
  type ShardRelease,
} from "../../../support/index.ts";
import { fallsAsleep, SLEEPY } from "../../../support/scaling.ts";
import { breaches } from "./audit-rules.ts";
import { Churn, routeTo } from "./churn.ts";

const LEASE_MS = 6000;
export const FAILOVER_MS = 20_000;
export const PATIENT = { timeoutMs: 180_000 };
const [PROXY_PORT, PROXY_CONTROL_PORT] = ["6443", "6444"];

export interface Scenario {
  readonly name: string;
  /** Quick enough to be drawn for the short run. */
  readonly short?: boolean;
  /** False keeps objects where they are, so that any handover is the fault's doing. */
  readonly moves?: boolean;
  /** Whether it ends processes itself. Otherwise none may restart. */
  readonly kills?: boolean;
  /** Whether it judges failed requests itself. Otherwise none may fail. */
  readonly failsRequests?: boolean;
  readonly run: (stage: Stage) => Promise<void>;
}

export class Stage {
  readonly sandbox: Sandbox;
  readonly random: Random;
  /** Takes whatever `beta` does not. Two controllers, and one of each other component. */
  alpha!: ShardRelease;
  /** On Roles, for objects with `track=beta` in `red` and `blue`. One of each component. */
  beta!: ShardRelease;
  red!: string;
  blue!: string;
  /** A namespace of both shards that a fault may destroy. */
  doomed!: string;
  /** In `red` with `alpha`, and in `blue` with `beta`. */
  warm!: [App, App];
  sleeper!: App;
  churn!: Churn;
  /** To the warm apps and the mover, for as long as a scenario runs. */
  loads: Load[] = [];
  readonly totals = { requests: 0, failed: 0 };

  constructor(sandbox: Sandbox, seed: number) {
    this.sandbox = sandbox;
    this.random = new Random(seed);
  }

  get skewFolder(): string {
    return this.sandbox.layout.state("skews");
  }

  /** `rigged` puts a proxy before the API server, and lets pods' clocks be set. */
  async setUp(rigged: boolean): Promise<void> {
    const sb = this.sandbox;
    [this.red, this.blue, this.doomed] = await Promise.all([
      sb.namespace("red"),
      sb.namespace("blue"),
      sb.namespace("doomed"),
    ]);
    const extraEnv = rigged ? await this.#rig() : [];
    const values = (controllers: number) => ({
      handover: { drainPeriod: "3s", failoverAfter: `${FAILOVER_MS}ms` },
      leaderElection: { leaseDuration: `${LEASE_MS}ms` },
      hooks: { enabled: false },
      controller: { replicas: controllers, extraEnv },
      interceptor: { extraEnv },
      scaler: { extraEnv },
    });
    const namespaces = [this.red, this.blue, this.doomed];
    [this.alpha, this.beta] = await Promise.all([
      sb.installShard("alpha", { ...values(2), selector: { namespaceSelector: "tenancy=shared" } }),
      sb.installShard("beta", {
        ...values(1),
        shard: { priority: 10 },
        selector: { namespaces, labels: "track=beta" },
      }),
    ]);

    const warm = (namespace: string, track: string) =>
      sb.app({ namespace, name: "warm", labels: { track }, replicas: 1, spec: { scaledownPeriod: 60 } });
    const sleeper = sb.app({ namespace: this.red, name: "sleeper", spec: SLEEPY });
    [this.sleeper, ...this.warm] = await Promise.all([
      sleeper,
      warm(this.red, "alpha"),
      warm(this.blue, "beta"),
    ]);
    await sb.kube.create(INTERCEPTOR_ROUTES, routeTo(this.red, "mover"));
    this.churn = new Churn(sb, this.random, [this.red, this.blue]);
    await this.converged();
  }

  /** Runs a scenario under traffic and churn, and then checks every rule. */
  async perform({ run, moves, kills, failsRequests }: Scenario): Promise<void> {
    await this.converged();
    const starts = await this.#starts();
    const hosts = [...this.warm.map(({ host }) => host), `mover.${this.red}.example.com`];
    this.loads = hosts.map((host) => this.sandbox.load(host, { concurrency: 1, intervalMs: 50 }));
    this.churn.start({ moves });
    try {
      await this.moreChanges(2);
      await run(this);
      await this.moreChanges(2);
      await this.churn.stop();
      await this.converged();
    } finally {
      await this.churn.stop();
      for (const { total, failures } of await Promise.all(this.loads.map((load) => load.stop()))) {
        this.totals.requests += total;
        this.totals.failed += failures.length;
      }
    }
    if (!failsRequests) expect(this.loads.flatMap(({ result }) => result.failures)).toEqual([]);
    if (!kills) expect(await this.#starts()).toEqual(starts);
    expect(breaches(await this.sandbox.audit.writesSince(START))).toEqual([]);
    expect((await this.pods()).flatMap((pod) => pod.logs()).filter(({ level }) => level === "fatal")).toEqual(
      [],
    );
  }

  /** Waits until every churned object has one owner, the right one, and answers on the host that it last asked for. */
  async converged(): Promise<void> {
    const sb = this.sandbox;
    await waitFor(async () => {
      for (const namespace of [this.red, this.blue]) {
        const routes = await sb.kube.list<any>(HTTP_ROUTES, { namespace });
        for (const object of await sb.kube.list<any>(INTERCEPTOR_ROUTES, { namespace })) {
          const { name, labels = {}, generation } = object.metadata;
          const [shard, { hosts }] = [labels.track ?? "alpha", object.spec.rules[0]];
          const { spec } = routes.find(({ metadata }) => metadata.name === name) ?? {};
          expect({
            name,
            owner: ownerOf(object),
            serving: servingShards(object),
            ready: object.status?.conditions?.find(({ type }: any) => type === "Ready"),
            route: [spec?.hostnames, spec?.rules[0].backendRefs[0].namespace],
          }).toMatchObject({
            name,
            owner: shard,
            serving: [shard],
            ready: { status: "True", observedGeneration: generation },
            route: [hosts, `shard-${shard}`],
          });
          expect(await sb.request(hosts[0])).toMatchObject({ status: 200, json: { app: "warm" } });
        }
      }
    }, PATIENT);
  }

  /** Checks, with the fault still in force, that all changes so far have been carried out. */
  async catchesUp(): Promise<void> {
    await this.churn.stop();
    await this.converged();
    this.churn.start();
  }

  async moreChanges(count: number): Promise<void> {
    const target = this.churn.changes + count;
    await waitFor(() => this.churn.changes >= target, PATIENT);
  }

  async asleep(): Promise<void> {
    await fallsAsleep(this.sleeper, PATIENT.timeoutMs);
  }

  async wakes(): Promise<void> {
    expect(await this.sleeper.request()).toMatchObject({ status: 200, json: { app: "sleeper" } });
  }

  /** Waits until a shard's `Degraded` condition has one of these reasons, or with none is absent. Gives its message. */
  degraded(shard: ShardRelease, ...reasons: string[]): Promise<string | undefined> {
    return waitFor(async () => {
      const condition = (await shard.object()).status?.conditions?.find(({ type }) => type === "Degraded");
      if (reasons.length > 0) expect(reasons).toContain(condition?.reason);
      else expect(condition).toBeUndefined();
      return condition?.message;
    }, PATIENT);
  }

  async pods(): Promise<Pod[]> {
    return [...(await this.alpha.pods()), ...(await this.beta.pods())];
  }

  /** Waits until a pod that was killed has started again and is ready. */
  async restarted(pod: Pod, kill: () => Promise<void> = () => pod.signal("SIGKILL")): Promise<void> {
    const before = startsOf(pod);
    await kill();
    await waitFor(() => startsOf(pod) > before, PATIENT);
    await Promise.all([this.alpha.rolledOut(), this.beta.rolledOut()]);
  }

  /** Gives a command to the proxy before the API server. */
  async apiProxy(command: string): Promise<any> {
    const via = `http://${await this.sandbox.forward(`${NODE_IP}:${PROXY_CONTROL_PORT}`)}`;
    return (await this.sandbox.request("control", { via, path: `/${command}` })).json;
  }

  async #starts(): Promise<Record<string, number>> {
    return Object.fromEntries((await this.pods()).map((pod) => [pod.name, startsOf(pod)]));
  }

  async #rig(): Promise<object[]> {
    const { layout } = this.sandbox;
    const here = (file: string): string => join(import.meta.dirname, file);
    const args = [
      here("api-proxy.ts"),
      layout.state("tls.crt"),
      layout.state("tls.key"),
      PROXY_PORT,
      PROXY_CONTROL_PORT,
    ];
    const proxy = this.sandbox.spawn(process.execPath, args);
    await waitFor(() => expect(proxy.output()).toContain("listening"));
    mkdirSync(this.skewFolder);
    return [
      { name: "KUBERNETES_SERVICE_PORT", value: PROXY_PORT },
      { name: "NODE_OPTIONS", value: `--import="${here("skewed-clock.js")}"` },
      { name: "SKEW_FOLDER", value: this.skewFolder },
    ];
  }
}

function startsOf(pod: Pod): number {
  return pod.logs().filter(({ msg }) => msg === "starting").length;
}

export function useStage(seed: number, { rigged }: { rigged: boolean }): Stage {
  const stage = new Stage(usePrivateSandbox(), seed);
  beforeAll(() => stage.setUp(rigged), 600_000);
  afterAll(() => stage.churn?.stop());
  return stage;
}
