import { expect, test } from "@jest/globals";
import { Terminal } from "../../../services/cli/terminal/terminal.ts";
import { collectingStreams } from "../../support/streams.ts";

test("a tenant's text cannot steer the terminal", () => {
  const { output, streams } = collectingStreams();
  new Terminal(undefined, streams).print({ message: "a\u001B[2J\r\u009Bb" }, ({ message }) => [message]);
  expect(output.stdout).toBe("a [2J  b\n");
});
