import { expect, test } from "@jest/globals";
import { FairPriorities } from "../../../services/controller/queue/fairness.ts";

const key = (namespace: string, name: string | number) => `HTTPScaledObject/${namespace}/${name}`;

test("namespaces alternate", () => {
  const priorities = new FairPriorities();
  expect([1, 2, 3].map((i) => priorities.next(key("a", i)))).toEqual([1, 2, 3]);
  expect([1, 2].map((i) => priorities.next(key("b", i)))).toEqual([1, 2]);
});

test("events for a waiting key use up no priorities", () => {
  const priorities = new FairPriorities();
  for (let i = 0; i < 1000; i++) priorities.next(key("a", "busy"));
  expect(priorities.next(key("a", "other"))).toBe(2);
});

test("a new flood does not get ahead of an older backlog", () => {
  const priorities = new FairPriorities();
  for (let i = 0; i < 1000; i++) priorities.next(key("old", i));
  priorities.advanceTo(600);
  expect(priorities.next(key("new", 1))).toBe(600);
  expect(priorities.next(key("old", "next"))).toBe(1001);
});

test("an empty queue starts everyone anew", () => {
  const priorities = new FairPriorities();
  for (let i = 0; i < 10; i++) priorities.next(key("a", i));
  priorities.advanceTo(undefined);
  expect(priorities.next(key("a", 9))).toBe(1);
});
