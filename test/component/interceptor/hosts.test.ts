import { afterEach, describe, expect, test } from "@jest/globals";
import { cleanUp } from "./support/lifetime.ts";
import { startShard } from "./support/shard.ts";

afterEach(cleanUp);

describe("with allowedHosts", () => {
  test.each([
    ["the same host, though older", { hosts: ["www.bank.test"], year: 2000 }],
    ["a longer path", { hosts: ["www.bank.test"], paths: ["/login"] }],
    ["a wildcard", { hosts: ["*.bank.test"] }],
    ["a wider wildcard", { hosts: ["*.test"] }],
    ["no host", { hosts: [] }],
    ["one host of its own and one not", { hosts: ["a.shop.test", "new.bank.test"] }],
  ])("another namespace takes nothing by %s, in a new object or an edited one", async (_, spec) => {
    const shard = await startShard({ allowedHosts: [{ host: "*.{namespace}.test" }] });
    await shard.object("bank/bank", { hosts: ["www.bank.test"] });
    await shard.object("shop/edited", { hosts: ["a.shop.test"] });
    expect(await shard.ask("a.shop.test")).toBe("edited");
    await shard.object("shop/edited", spec);
    await shard.object("shop/fresh", spec);
    expect(await shard.ask("www.bank.test", { path: "/login" })).toBe("bank");
    expect([await shard.ask("new.bank.test"), await shard.ask("a.shop.test")]).toEqual([404, "edited"]);
  });

  test("a split does not lend its members a host that its first backend may not use", async () => {
    const shard = await startShard({ allowedHosts: [{ host: "*.{namespace}.test" }] });
    await shard.object("head", { hosts: ["www.bank.test"], owner: "there" });
    await shard.object("member", { hosts: ["a.shop.test"] });
    shard.split({ head: 0, member: 1 });
    expect([await shard.ask("www.bank.test"), await shard.ask("a.shop.test")]).toEqual([404, "member"]);
  });
});

test("ownership labels count for nothing in a namespace that the shard does not select", async () => {
  const shard = await startShard();
  await shard.object("outside/forged");
  expect(await shard.ask("forged.test")).toBe(404);
});

test("of two objects with one match the older is served, and the younger once that is gone", async () => {
  const shard = await startShard();
  await shard.object("young", { hosts: ["same.test", "young.test"], year: 2021 });
  await shard.object("old", { hosts: ["same.test"] });
  expect([await shard.ask("same.test"), await shard.ask("young.test")]).toEqual(["old", "young"]);
  shard.objects.delete("InterceptorRoute/shop/old");
  expect(await shard.ask("same.test")).toBe("young");
});

test("an InterceptorRoute hides the HTTPScaledObject of its name, until it is deleted", async () => {
  const shard = await startShard();
  await shard.object("app", {
    kind: "HTTPScaledObject",
    hosts: ["app.test", "dropped.test"],
    service: "before",
  });
  await shard.object("app", { service: "after", year: 2021 });
  expect([await shard.ask("app.test"), await shard.ask("dropped.test")]).toEqual(["after", 404]);
  shard.objects.delete("InterceptorRoute/shop/app");
  expect([await shard.ask("app.test"), await shard.ask("dropped.test")]).toEqual(["before", "before"]);
});

test("a faulty edit leaves the last good spec in service", async () => {
  const shard = await startShard();
  await shard.object("app");
  await shard.object("app", { hosts: ["http://app.test"] });
  expect(await shard.ask("app.test")).toBe("app");
});

test("an object that has moved is served for as long as its label says", async () => {
  const shard = await startShard();
  await shard.object("app", { owner: "there", serves: ["here", "there"] });
  expect(await shard.ask("app.test")).toBe("app");
  await shard.object("app", { owner: "there" });
  expect(await shard.ask("app.test")).toBe(404);
});
