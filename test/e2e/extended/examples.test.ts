import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { ROOT } from "../../../tools/sandbox/layout.ts";
import { HTTP_ROUTES } from "../../../shared/api/resources.ts";
import { loadConfig } from "../../../shared/config/load.ts";
import { useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();
const example = (name: string) => join(ROOT, `deploy/examples/${name}.yaml`);

async function expectAnswersFrom(host: string, apps: string[]) {
  const load = sb.load(host);
  await waitFor(() => expect(Object.keys(load.result.byApp).sort()).toEqual(apps));
  await load.stop();
}

test.concurrent("the split example answers from two shards, and wakes its mirror", async () => {
  await sb.apply(readFileSync(example("split"), "utf8"));
  await expectAnswersFrom("shop.demo.example.com", ["shop-next", "shop-stable"]);
  await waitFor(async () => {
    await sb.request("shop.demo.example.com");
    expect(
      await sb.kubectl(
        "get",
        "deployment/shop-shadow",
        "--namespace=demo",
        "--output=jsonpath={.spec.replicas}",
      ),
    ).toBe("1");
  });
});

test.concurrent(
  "a user's own weighted route works over two shards, for objects that opt out of theirs",
  async () => {
    const namespace = await sb.namespace("own-route");
    await sb.apply(
      readFileSync(example("own-route"), "utf8").replaceAll("namespace: demo", `namespace: ${namespace}`),
    );
    await expectAnswersFrom("blog.demo.example.com", ["blog-blue", "blog-green"]);
    expect(await sb.kube.list(HTTP_ROUTES, { namespace })).toMatchObject([{ metadata: { name: "blog" } }]);
  },
);

test.each(["tenant-shard", "pool-shard", "envoy-gateway"])(
  "the values in %s.yaml are valid and limit hosts",
  async (name) => {
    expect((await loadConfig(example(name), name)).allowedHosts).not.toEqual([]);
  },
);
