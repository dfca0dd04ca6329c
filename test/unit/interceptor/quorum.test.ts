import { expect, test } from "@jest/globals";
import { hasQuorum } from "../../../services/interceptor/slots/quorum.ts";

/** The interceptors that go on, if the pairs whose bit is set in `cuts` do not hear each other. */
function goingOn(count: number, cuts: number) {
  const all = Array.from({ length: count }, (_, i) => i);
  const isCut = (a: number, b: number): boolean =>
    a < b ? isCut(b, a) : a > b && ((cuts >> ((a * (a - 1)) / 2 + b)) & 1) === 1;
  const view = (self: number) =>
    all.map((other) => ({
      key: `${other}`,
      isSelf: other === self,
      silent: isCut(self, other),
      findsSilent: all.filter((third) => isCut(other, third)).map(String),
    }));
  return { isCut, active: all.filter((self) => hasQuorum(view(self))) };
}

test.each([2, 3, 4, 5])(
  "however %i interceptors are cut off from each other, those that go on hear each other",
  (count) => {
    for (let cuts = 0; cuts < 2 ** ((count * (count - 1)) / 2); cuts++) {
      const { isCut, active } = goingOn(count, cuts);
      expect(active.filter((a) => active.some((b) => isCut(a, b)))).toEqual([]);
    }
  },
);

test("two of three go on without the third, and the first of two without the second", () => {
  expect(goingOn(3, 0b011).active).toEqual([1, 2]);
  expect(goingOn(2, 0b1).active).toEqual([0]);
});
