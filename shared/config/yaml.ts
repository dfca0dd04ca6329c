/** Parses the YAML of a values file. No error repeats any of its text, because that may be a password. */
import { isAlias, parseAllDocuments, visit, type Alias, type Document, type ErrorCode } from "yaml";

/** The library's own messages quote the file, so its error codes are worded here. */
const FAULTS: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: "a backslash in double quotes begins no known escape",
  BAD_INDENT: "the indentation does not line up, or a bracket is not closed",
  BAD_SCALAR_START: "a value begins with a reserved character",
  BLOCK_AS_IMPLICIT_KEY: "a map or list begins where a value should be",
  DUPLICATE_KEY: "the keys of a map must be unique",
  MISSING_CHAR: "a quote, colon, comma, dash or space is missing",
  MULTILINE_IMPLICIT_KEY: "a key runs over several lines",
  TAB_AS_INDENT: "tabs cannot indent",
  UNEXPECTED_TOKEN: "unexpected text",
};

/** Takes YAML or JSON, and throws an error that names the first fault. An empty file gives undefined. */
export function parseYaml(text: string): unknown {
  // To Helm a lone CR ends a line. The library would take what follows one in a comment for more of the comment.
  const source = text.replace(/\r\n?/g, "\n");
  if (source.includes("\0")) throw new Error("is not UTF-8 text (UTF-16, perhaps); save it as UTF-8");
  const errorAt = (offset: number, fault: string): Error =>
    new Error(`line ${source.slice(0, offset).split("\n").length}: ${fault}`);

  const documents = parseAllDocuments(source, { merge: true, prettyErrors: false });
  // In `labels: !legacy, tier=web` YAML takes the first clause for a tag, and would drop it with only a warning.
  const tag = documents
    .flatMap(({ errors, warnings }) => [...errors, ...warnings])
    .find(({ code }) => code === "TAG_RESOLVE_FAILED");
  if (tag) throw errorAt(tag.pos[0], 'a value that begins with "!" is a YAML tag; put it in quotes');
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) {
    const fault = FAULTS[error.code] ?? error.code;
    throw errorAt(error.pos[0], `is not valid YAML (${fault}); check its indentation and quotes`);
  }
  const [alias] = documents.flatMap(unresolvedAliases);
  if (alias)
    throw errorAt(alias.range?.[0] ?? 0, 'a value that begins with "*" is a YAML alias; put it in quotes');

  const values = documents.map((document): unknown => document.toJS()).filter((value) => value !== null);
  if (values.length > 1) throw new Error('holds several YAML documents; remove the "---" between them');
  return values[0];
}

/** Finds aliases without an anchor before them, such as `- *.example.com`. */
function unresolvedAliases(document: Document): Alias[] {
  const anchors = new Set<string | undefined>();
  const unresolved: Alias[] = [];
  visit(document, {
    Node(_key, node) {
      if (!isAlias(node)) anchors.add(node.anchor);
      else if (!anchors.has(node.source)) unresolved.push(node);
    },
  });
  return unresolved;
}
