import { afterAll, expect, test } from "@jest/globals";
import { GeneratedRoutes } from "../../../services/controller/cache/generated-routes.ts";
import { RouteFinder } from "../../../services/controller/cache/route-finder.ts";
import { controlledBy } from "../../../shared/api/meta.ts";
import { PARENT_LABEL } from "../../../shared/api/names.ts";
import { CONFIG_MAPS, HTTP_ROUTES } from "../../../shared/api/resources.ts";
import { Informer } from "../../../shared/kube/informer.ts";
import { useSandbox, waitFor } from "../../support/index.ts";

const sb = useSandbox();
const stop = new AbortController();
afterAll(() => stop.abort());

test("a namespace that needs many lists of HTTPRoutes is watched, until it has needed none for a while", async () => {
  const namespace = await sb.namespace("finder", {});
  const parent = await sb.kube.create(CONFIG_MAPS, { metadata: { namespace, name: "parent" } });
  const labels = { [PARENT_LABEL]: parent.metadata.uid! };
  const addRoute = (name: string, ownerReferences = [controlledBy(parent)]) =>
    sb.kube.create(HTTP_ROUTES, { metadata: { namespace, name, labels, ownerReferences }, spec: {} });
  await addRoute("first");
  await addRoute("only-labelled", []);

  let lists = 0;
  const kube: any = { list: (...args: [any, any, any]) => (lists++, sb.kube.list(...args)) };
  const informer = new Informer<any>(sb.informerContext(stop.signal), []);
  const finder = new RouteFinder(kube, informer, new GeneratedRoutes(informer, "ours"), []);
  const find = async () =>
    (await finder.find(parent, stop.signal)).map(({ metadata }) => metadata.name).sort();

  for (let i = 0; i < 32; i++) expect(await find()).toEqual(["first"]);
  expect(lists).toBe(32);
  await waitFor(() => informer.size === 2 && informer.isSynced(namespace));
  await addRoute("second");
  await waitFor(async () => expect(await find()).toEqual(["first", "second"]));
  expect(lists).toBe(32);

  await waitFor(() => informer.watches.length === 0 && informer.size === 0);
  expect(await find()).toEqual(["first", "second"]);
  expect(lists).toBe(33);
});
