/** What counts as use, and the waiting page, through the gateway and with the real scaler. */
import { once } from "node:events";
import { expect, test } from "@jest/globals";
import { WebSocket } from "ws";
import { Preview } from "../../support/environment.ts";
import { useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();

const CHECK = { headers: { "user-agent": "UptimeRobot/2.0" } };

test("an app sleeps under an uptime check and a pinging WebSocket, and the check does not wake it", async () => {
  const annotations = {
    "shardgate.dev/ignore-user-agents": "uptimerobot",
    "shardgate.dev/idle-connection-after": "1s",
  };
  const app = await sb.app({ namespace: await sb.namespace(), annotations, spec: { scaledownPeriod: 3 } });
  const tab = new WebSocket(sb.endpoints.gateway, { headers: { host: app.host } }).on("error", () => {});
  try {
    await once(tab, "open");
    await waitFor(async () => {
      tab.ping();
      await app.request(CHECK);
      expect(await app.replicas()).toBe(0);
    });
  } finally {
    tab.terminate();
  }
  await waitFor(async () => expect((await app.request(CHECK)).text).toContain("do not wake it"));
  expect(await app.replicas()).toBe(0);

  // The gateway drops or appends to what a client claims, and the shard believes only the gateway.
  const headers = { "user-agent": "visitor", "x-forwarded-for": "198.51.100.1" };
  const { json } = await app.request({ path: "/cart?token=secret", headers });
  const address = json.headers["x-forwarded-for"].split(", ").at(-2);
  expect(address).not.toBe("198.51.100.1");
  await waitFor(async () => {
    await app.request({ path: "/cart", headers });
    expect((await app.condition("Awake"))?.message).toContain(`GET /cart from ${address} ("visitor")`);
  });
});

test("a faulty annotation is reported, and the app is still served", async () => {
  const app = await sb.app({ namespace: await sb.namespace() });
  await app.patch({ metadata: { annotations: { "shardgate.dev/ignore-cidrs": "10.0.0.0/33" } } });
  await waitFor(async () =>
    expect(await app.condition()).toMatchObject({
      reason: "AnnotationIgnored",
      message: expect.stringContaining("shardgate.dev/ignore-cidrs"),
    }),
  );
  expect((await app.request()).status).toBe(200);
});

test("a browser's requests alone wake an Environment, and get the page until they get the app", async () => {
  const preview = await Preview.create(sb, {
    web: { annotations: { "shardgate.dev/waiting-page": "true" } },
    env: { api: { START_DELAY_MS: "3000" } },
  });
  await preview.reaches("Asleep");
  const statuses = new Set<string>();
  const { json } = await waitFor(async () => {
    const answer = await preview.web.request({ headers: { accept: "text/html" } });
    statuses.add(/role="status">(.*)</.exec(answer.text)?.[1] ?? String(answer.status));
    return answer.status === 200 && answer;
  });
  expect(json).toMatchObject({ app: "web", next: { next: {} } });
  expect([...statuses].join("\n")).toMatch(/^(Starting \w+\. \d of 4 steps done\.\n)+200$/);
});
