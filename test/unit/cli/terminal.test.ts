import { expect, test } from "@jest/globals";
import { parse } from "yaml";
import { Terminal } from "../../../services/cli/terminal/terminal.ts";
import { formatDuration } from "../../../services/cli/terminal/time.ts";
import { collectingStreams } from "../../support/streams.ts";

test("a tenant's text cannot steer the terminal", () => {
  const { output, streams } = collectingStreams();
  new Terminal(undefined, streams).print({ message: "a\u001B[2J\r\u009Bb" }, ({ message }) => [message]);
  expect(output.stdout).toBe("a [2J  b\n");
});

test.each(["json", "yaml"] as const)("nor can it in %s, which loses none of it", (format) => {
  const { output, streams } = collectingStreams();
  const report = { message: "a\u001B[2J\u009Bb\u007F" };
  new Terminal(format, streams).print(report, () => []);
  expect(output.stdout).toMatch(/^[ -~\n]+$/);
  expect(parse(output.stdout)).toEqual(report);
});

test.each([
  [400, "0s"],
  [59_600, "1m"],
  [90_000, "1m30s"],
  [7_199_000, "2h"],
  [86_399_000, "1d"],
  [129_700_000, "1d12h"],
])("%d ms read as %s", (ms, text) => {
  expect(formatDuration(ms)).toBe(text);
});
