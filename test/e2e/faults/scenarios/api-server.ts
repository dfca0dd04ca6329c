import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@jest/globals";
import { waitFor } from "../../../support/index.ts";
import { isClaim } from "../../../support/landed.ts";
import { FAILOVER_MS, PATIENT, type Scenario, type Stage } from "../support/stage.ts";

const HOLDS = "warm traffic goes on, with no handover, restart or stampede";

/** `disrupt` returns when the API server answers again. */
function disruption(what: string, disrupt: (stage: Stage) => Promise<unknown>): Scenario {
  return {
    name: `the API server ${what}: ${HOLDS}`,
    moves: false,
    async run(stage) {
      const { sandbox } = stage;
      const mark = await sandbox.audit.mark();
      await disrupt(stage);
      await stage.churn.stop();
      await stage.converged();
      // A shard that had been taken for dead would lose its objects within this time.
      await sleep(FAILOVER_MS);

      const requests = await sandbox.audit.since(mark);
      const claims = requests
        .filter((request) => request.code === 200 && isClaim(request))
        .map(({ name }) => name);
      expect(claims.filter((name, i) => !name.startsWith("churn-") || claims.indexOf(name) !== i)).toEqual(
        [],
      );
      const steady = (await sandbox.audit.writesSince(mark)).filter(({ name }) =>
        ["warm", "mover"].includes(name),
      );
      expect(steady).toEqual([]);
      // The server may answer a first list before its own cache is warm, and expire the watch that follows.
      const lists = requests.filter(
        ({ verb, code, uri }) => verb === "list" && code === 200 && !uri.includes("parent-uid"),
      );
      const repeated = [...Map.groupBy(lists, ({ pod, uri }) => `${pod} ${uri}`)].filter(
        ([, same]) => same.length > 3,
      );
      expect(repeated.map(([list, same]) => `${same.length} times ${list}`)).toEqual([]);
      stage.churn.start({ moves: false });
    },
  };
}

async function away(stage: Stage, forMs: number): Promise<void> {
  const server = stage.sandbox.program("kube-apiserver");
  await Promise.all([server.stop("SIGKILL"), stage.apiProxy("leave")]);
  await sleep(forMs);
  await Promise.all([server.start(), stage.apiProxy("return")]);
  await waitFor(() => stage.sandbox.kubectl("get", "--raw", "/readyz"), PATIENT);
}

export const API_SERVER_FAULTS: Scenario[] = [
  disruption("restarts", (stage) => away(stage, 0)),
  disruption("is away for 2 minutes", (stage) => away(stage, 120_000)),
  disruption("answers 429 for longer than a shard may be silent", async (stage) => {
    const forMs = FAILOVER_MS + 10_000;
    const before = await stage.apiProxy("requests");
    const watches = await stage.apiProxy("throttle");
    await sleep(forMs);
    const refused = (await stage.apiProxy("requests")) - before;
    await stage.apiProxy("relent");
    // Each refusal asks the client to wait for a second.
    expect(refused).toBeGreaterThan(watches);
    expect(refused).toBeLessThan((watches * forMs) / 1000);
  }),
  disruption("answers every watch with 410", async (stage) => {
    expect(await stage.apiProxy("expire")).toBeGreaterThan(0);
    await stage.moreChanges(6);
  }),
  disruption("lets every watch go silent", async (stage) => {
    expect(await stage.apiProxy("silence/")).toBeGreaterThan(0);
    await stage.moreChanges(6);
  }),
];
