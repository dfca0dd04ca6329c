import { beforeAll, expect, test } from "@jest/globals";
import { DELETION_COST_ANNOTATION, PODS } from "../../../shared/kube/pods.ts";
import { useSandbox, waitFor } from "../../support/index.ts";
import { eventsOf } from "../../support/ownership.ts";
import {
  impatientApp,
  occupyTwoPods,
  podsThatAnswer,
  scaleInShard,
  setMinimum,
  victimOf,
} from "../../support/scale-in.ts";
import { expectCounts, keepOpen, reaches, reports, staysAt } from "../../support/scaling.ts";

const sb = useSandbox();
let ours: Awaited<ReturnType<typeof scaleInShard>>;

beforeAll(async () => {
  ours = await scaleInShard(sb, { chooseVictims: true });
});

test.concurrent(
  "the chosen pod gets no new request, finishes its own, and is the one that goes",
  async () => {
    const { shard, namespace } = ours;
    const mark = await sb.audit.mark();
    const app = await impatientApp(sb, { namespace }, 1);
    const requests = await occupyTwoPods(app, () => keepOpen(app));
    await setMinimum(app, 1);

    const victim = await victimOf(app);
    const survivors = (await app.pods()).map(({ name }) => name).filter((name) => name !== victim);
    await waitFor(async () => expect(await podsThatAnswer(app)).toEqual(survivors));
    const waiting = { route_name: app.name, reason: "Draining" };
    expect(await shard.metric("scaler", "shardgate_scaler_scale_in_waiting", waiting)).toBe(1);

    await staysAt(app, 2, 3000);
    await Promise.all(requests.map((end) => end()));
    await reaches(app, 1);
    await reports(app, undefined, "ScalingIn");
    expect((await app.pods()).map(({ name }) => name)).toEqual(survivors);
    await waitFor(async () => {
      const writes = await sb.audit.writesSince(mark, { component: "scaler", namespace, resource: "pods" });
      expect(writes.map(({ name }) => name).filter((name) => name.startsWith(app.name))).toEqual([victim]);
      const event = (await eventsOf(sb, app)).find(({ reason }) => reason === "ScaledDown");
      expect(event?.message).toContain(`after draining ${victim}`);
    });
  },
);

test.concurrent("a wake-up asks for wake-replicas in one write", async () => {
  const mark = await sb.audit.mark();
  const annotations = { "shardgate.dev/wake-replicas": "3" };
  const app = await sb.app({ namespace: ours.namespace, annotations, spec: { replicas: { max: 2 } } });
  expect((await app.request()).status).toBe(200);
  await reaches(app, 1);
  await expectCounts(sb, mark, app, [2, 1]);
});

test.concurrent("the scaler may change a pod's deletion cost, and nothing else of it", async () => {
  const { shard, namespace } = ours;
  const app = await sb.app({ namespace, replicas: 1, spec: { replicas: { min: 1 } } });
  const { name } = await waitFor(async () => (await app.pods())[0] ?? false);
  await sb.patch(PODS, namespace, name, { metadata: { annotations: { kept: "yes" } } });
  const scaler = `--as=system:serviceaccount:${shard.namespace}:shardgate-${shard.name}-scaler`;
  const patch = (changes: object) =>
    sb.kubectl(
      "patch",
      `pod/${name}`,
      `--namespace=${namespace}`,
      scaler,
      `--patch=${JSON.stringify(changes)}`,
    );
  // kubectl reads a pod before it patches it, which the scaler may not.
  await sb.kubectl("create", "role", "reader", `--namespace=${namespace}`, "--verb=get", "--resource=pods");
  const account = `--serviceaccount=${shard.namespace}:shardgate-${shard.name}-scaler`;
  await sb.kubectl("create", "rolebinding", "reader", `--namespace=${namespace}`, "--role=reader", account);
  const cost = (value: string | null) => ({ annotations: { [DELETION_COST_ANNOTATION]: value } });

  await waitFor(() => patch({ metadata: cost("-5") }));
  await patch({ metadata: cost(null) });
  for (const changes of [
    { spec: { containers: [{ name: "app", image: "other" }] }, metadata: cost("-5") },
    { spec: { activeDeadlineSeconds: 1 } },
    { metadata: { labels: { app: "other" } } },
    { metadata: { annotations: { other: "x" } } },
    { metadata: { annotations: { kept: null } } },
    { metadata: { finalizers: ["example.com/stay"] } },
    { metadata: { generateName: "other-" } },
  ]) {
    await expect(patch(changes)).rejects.toThrow(/may change only the annotation/);
  }
});
