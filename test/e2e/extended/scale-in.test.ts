import { beforeAll, describe, expect, test } from "@jest/globals";
import { DELETION_COST_ANNOTATION, PODS } from "../../../shared/kube/pods.ts";
import { type App, useSandbox, waitFor } from "../../support/index.ts";
import { eventsOf } from "../../support/ownership.ts";
import {
  impatientApp,
  occupyTwoPods,
  podsThatAnswer,
  post,
  scaleInShard,
  setMinimum,
  victimOf,
} from "../../support/scale-in.ts";
import { annotate, keepOpen, reaches, reports } from "../../support/scaling.ts";

const POST_MS = 40_000;
const [APPS, ROUNDS] = [5, 4];
/** One app of each test has a limit, because its requests find their pods in another way. */
const LIMITED = { "shardgate.dev/max-concurrency-per-pod": "50" };
const TEST_MS = 600_000;

const sb = useSandbox();
type Setup = Awaited<ReturnType<typeof scaleInShard>>;
let plain: Setup;
let choosing: Setup;

beforeAll(async () => {
  [plain, choosing] = await Promise.all([scaleInShard(sb, {}), scaleInShard(sb, { chooseVictims: true })]);
});

/** Takes the app from two busy pods to one, several times. With `overlap`, there is never a moment without a POST. */
async function scaleInAgainAndAgain(app: App, overlap: boolean): Promise<(number | string)[]> {
  const posts: Promise<number | string>[] = [];
  const timer = overlap ? setInterval(() => posts.push(post(app, POST_MS)), POST_MS / 2) : undefined;
  try {
    for (let round = 0; round < ROUNDS; round++) {
      posts.push(...(await occupyTwoPods(app, () => post(app, POST_MS))));
      await setMinimum(app, 1);
      await reaches(app, 1, 3 * POST_MS);
      // This one is sent while the pod is about to terminate.
      posts.push(post(app, POST_MS));
      await waitFor(async () => expect(await app.pods()).toHaveLength(1));
    }
  } finally {
    clearInterval(timer);
  }
  return Promise.all(posts);
}

describe("POSTs of 40 s, at pods with a grace period of 5 s", () => {
  test.concurrent.each([
    ["by default", () => plain, false, false],
    ["with chooseVictims", () => choosing, false, true],
    ["in a StatefulSet", () => plain, true, true],
  ])(
    "20 scale-ins cut none %s",
    async (_, setup, statefulSet, overlap) => {
      const { namespace } = setup();
      const apps = await Promise.all(
        Array.from({ length: APPS }, (_, index) =>
          impatientApp(sb, { namespace, statefulSet, annotations: index === 0 ? LIMITED : {} }),
        ),
      );
      const outcomes = (await Promise.all(apps.map((app) => scaleInAgainAndAgain(app, overlap)))).flat();
      expect(outcomes.length).toBeGreaterThanOrEqual(2 * APPS * ROUNDS);
      expect(outcomes.filter((outcome) => outcome !== 200)).toEqual([]);
    },
    TEST_MS,
  );

  test.concurrent(
    "a scale-in that times out does cut one, and says so",
    async () => {
      // The shard `general` waits for 3 s.
      const app = await impatientApp(sb, { namespace: await sb.namespace() });
      const posts = await occupyTwoPods(app, () => post(app, POST_MS));
      await setMinimum(app, 1);
      expect(new Set(await Promise.all(posts))).toEqual(new Set([200, 502]));
      expect((await eventsOf(sb, app)).map(({ reason }) => reason)).toContain("ScaleInTimeout");
      expect(
        await sb.shard("general").metric("scaler", "shardgate_scaler_scale_in_timeouts_total"),
      ).toBeGreaterThan(0);
    },
    TEST_MS,
  );
});

test("doctor checks the policy that confines chooseVictims", async () => {
  expect(await sb.cli("doctor", choosing.shard.name)).toContain("shardgate-deletion-cost is bound");
});

describe("a drain that is called off gives the pod back", () => {
  async function draining(): Promise<{ app: App; close: () => Promise<unknown> }> {
    const app = await impatientApp(sb, { namespace: choosing.namespace });
    const requests = await occupyTwoPods(app, () => keepOpen(app));
    await setMinimum(app, 1);
    await reports(app, "Draining", "ScalingIn");
    await waitFor(async () => expect(await podsThatAnswer(app)).toHaveLength(1));
    return { app, close: () => Promise.all(requests.map((end) => end())) };
  }

  test("when the app is paused, and explain has shown it until then", async () => {
    const { app, close } = await draining();
    expect(await sb.cli("explain", `${app.namespace}/${app.name}`)).toMatch(/ScalingIn.*Draining/);
    await annotate(app, { "autoscaling.keda.sh/paused": "true" });
    await reports(app, undefined, "ScalingIn");
    await waitFor(async () => expect(await podsThatAnswer(app)).toHaveLength(2));
    await close();
  });

  test(
    "when no scaler is left, and the next one removes the order and the mark",
    async () => {
      const { shard, namespace } = choosing;
      const { app, close } = await draining();
      const scaler = (replicas: number) =>
        sb.kubectl(
          "scale",
          `--namespace=${shard.namespace}`,
          `deployment/shardgate-${shard.name}-scaler`,
          `--replicas=${replicas}`,
        );
      await scaler(0);
      await waitFor(async () => expect(await podsThatAnswer(app)).toHaveLength(2), { timeoutMs: 90_000 });

      // This is what a scaler leaves if it is killed between the mark and the write.
      const victim = await victimOf(app);
      await sb.patch(PODS, namespace, victim, {
        metadata: { annotations: { [DELETION_COST_ANNOTATION]: "-1" } },
      });
      await setMinimum(app, 2);
      await scaler(1);
      await reports(app, undefined, "ScalingIn");
      await waitFor(async () =>
        expect((await sb.kube.get<any>(PODS, namespace, victim)).metadata.annotations).toBeUndefined(),
      );
      await close();
    },
    TEST_MS,
  );
});
