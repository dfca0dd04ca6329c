/** Reads what a release offers its users as lists of strings, so that two releases can be compared. */
import { globSync, readFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { join } from "node:path";
import { expect } from "@jest/globals";
import type { Command } from "commander";
import { parse } from "yaml";

/** Expects all of `old` in `current`. `old` must have `sample`, so that a reader that finds nothing cannot pass. */
export function expectKept(old: Iterable<string>, current: Iterable<string>, sample: string): void {
  const before = new Set(old);
  expect([...before]).toContain(sample);
  expect([...before.difference(new Set(current))]).toEqual([]);
}

export function readFiles(root: string, pattern: string): string[] {
  return globSync(pattern, { cwd: root }).map((file) => readFileSync(join(root, file), "utf8"));
}

/** The code that the image runs, without types and comment lines, in which a name could outlive its use. */
export function productCode(root: string): string {
  return readFiles(root, "{services,shared}/**/*.ts")
    .map((source) => stripTypeScriptTypes(source).replaceAll(/^\s*(\/\/|\/\*|\*).*$/gm, ""))
    .join("\n");
}

/** Each command with the number of its arguments, and each of its flags with what that takes. Hidden ones count. */
export function commandsOf(command: Command, parents: string[] = []): string[] {
  const path = [...parents, command.name()];
  const flags = command.options.flatMap(({ short, long, required, argChoices = [] }) =>
    [short, long].flatMap((flag) =>
      flag ? [required ? `${flag} VALUE` : flag, ...argChoices.map((choice) => `${flag} ${choice}`)] : [],
    ),
  );
  const positions = command.registeredArguments.map((_, index) => `ARGUMENT${index + 1}`);
  return [
    ...["", ...positions, ...flags].map((part) => [...path, part].join(" ").trim()),
    ...command.commands.flatMap((child) => commandsOf(child, path)),
  ];
}

/** Each field of a JSON Schema, with each of its types and choices. */
export function fieldsOf(schema: any, path: string): string[] {
  if (typeof schema !== "object") return [];
  const { type = [], properties = {}, items, additionalProperties, anyOf = [], oneOf = [] } = schema;
  // Every integer is a number.
  const types = [type].flat().flatMap((name) => (name === "number" ? [name, "integer"] : name));
  return [
    path,
    ...types.map((name) => `${path}: ${name}`),
    ...(schema.enum ?? []).map((choice: unknown) => `${path} = ${String(choice)}`),
    ...Object.entries(properties).flatMap(([key, field]) => fieldsOf(field, `${path}.${key}`)),
    ...fieldsOf(items, `${path}[]`),
    ...fieldsOf(additionalProperties, `${path}.*`),
    ...[schema.else, ...anyOf, ...oneOf].flatMap((branch) => fieldsOf(branch, path)),
  ];
}

/** The names, columns and fields of each CRD. */
export function resourcesOf(root: string): string[] {
  return readFiles(root, "charts/platform/files/crds/*.yaml").flatMap((text) => {
    const { group, names, scope, versions } = parse(text).spec;
    return versions.flatMap(({ name, additionalPrinterColumns, schema }: any) => {
      const kind = `${group}/${name} ${names.kind}`;
      return [
        ...[scope, ...Object.values(names).flat()].map((word) => `${kind} is ${word}`),
        ...additionalPrinterColumns.map((column: any) => `${kind} column ${column.name}`),
        ...fieldsOf(schema.openAPIV3Schema, kind),
      ];
    });
  });
}

/** Each rendered object with its label and annotation keys, and the ports and selector that others depend on. */
export function objectsOf(objects: any[]): string[] {
  return objects.flatMap(({ kind, metadata, spec }) => {
    const keys = [metadata, spec?.template?.metadata].flatMap((meta) =>
      Object.keys({ ...meta?.labels, ...meta?.annotations }),
    );
    const ports = kind === "Service" ? spec.ports.map(({ name, port }: any) => `port ${name} ${port}`) : [];
    // A Deployment's selector is immutable, so Helm could not upgrade to another.
    const selector = kind === "Deployment" ? [JSON.stringify(spec.selector)] : [];
    return ["", ...keys, ...ports, ...selector].map((part) => `${kind}/${metadata.name} ${part}`.trim());
  });
}

/** The path of each field of a JSON value. */
export function pathsOf(value: unknown, path = ""): string[] {
  if (Array.isArray(value)) return value.flatMap((item) => pathsOf(item, `${path}[]`));
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [
    `${path}.${key}`,
    ...pathsOf(inner, `${path}.${key}`),
  ]);
}
