import { expect, test } from "@jest/globals";
import { inFile, parseConfig } from "../../../shared/config/load.ts";
import { parseYaml } from "../../../shared/config/yaml.ts";

const SECRET = "hunter2";

test.each([
  ["a bad escape", String.raw`"redis://:\Uhunter2x@redis"`, /^line 2: .*backslash/],
  ["an alias", "*hunter2", /^line 2: .*alias; put it in quotes/],
  ["a tag", "!hunter2", /^line 2: .*tag; put it in quotes/],
  ["a block scalar's header", "|hunter2", /^line 2: is not valid YAML/],
  ["a reserved character", "@hunter2", /^line 2: .*reserved character/],
  ["text after a quote", '"redis://:"hunter2', /^line 2: .*unexpected text/],
  ["an open quote", '"hunter2', /^line 2: .*quote.* is missing/],
])("a password that YAML takes for %s is not repeated", (_name, value, message) => {
  const parse = () => parseYaml(`redis:\n  url: ${value}`);
  expect(parse).toThrow(message);
  expect(parse).not.toThrow(SECRET);
});

test("an alias resolves after its anchor, and not before it", () => {
  expect(parseYaml("a: &pods { replicas: 3 }\nb: { <<: *pods }")).toEqual({
    a: { replicas: 3 },
    b: { replicas: 3 },
  });
  expect(() => parseYaml("b: *pods\na: &pods 1")).toThrow("line 1:");
});

test("each fault of a file gets the file's name", async () => {
  const read = () => parseConfig("selector: { all: true }\nlog: { level: loud }\nscalling: {}", "blue");
  await expect(inFile("a.yaml", read)).rejects.toMatchObject({
    faults: [expect.stringMatching(/^a.yaml: log.level: /), expect.stringMatching(/^a.yaml: scalling: /)],
  });
});
