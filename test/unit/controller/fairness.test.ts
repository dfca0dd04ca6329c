import { expect, test } from "@jest/globals";
import { Turns } from "../../../services/controller/queue/fairness.ts";

const key = (namespace: string, name: string | number) => `HTTPScaledObject/${namespace}/${name}`;

test("namespaces alternate", () => {
  const turns = new Turns();
  expect([1, 2, 3].map((i) => turns.next(key("a", i)))).toEqual([1, 2, 3]);
  expect([1, 2].map((i) => turns.next(key("b", i)))).toEqual([1, 2]);
});

test("events for a waiting key use up no turns", () => {
  const turns = new Turns();
  for (let i = 0; i < 1000; i++) turns.next(key("a", "busy"));
  expect(turns.next(key("a", "other"))).toBe(2);
});

test("a new flood does not get ahead of an older backlog", () => {
  const turns = new Turns();
  for (let i = 0; i < 1000; i++) turns.next(key("old", i));
  turns.serving(600);
  expect(turns.next(key("new", 1))).toBe(600);
  expect(turns.next(key("old", "next"))).toBe(1001);
});

test("an empty queue starts everyone anew", () => {
  const turns = new Turns();
  for (let i = 0; i < 10; i++) turns.next(key("a", i));
  turns.serving(undefined);
  expect(turns.next(key("a", 9))).toBe(1);
});
