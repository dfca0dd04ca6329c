import { Document, type YAMLSeq, type YAMLMap } from "yaml";
import type { PlannedEnvironment } from "./plan.ts";

const HEADING = "The Services and the order are guesses. Check them before you apply this.";

export function renderEnvironment({ manifest, notes, workloadNotes }: PlannedEnvironment): string[] {
  const document = new Document(manifest, { version: "1.1", aliasDuplicateObjects: false });
  document.commentBefore = comment([HEADING, ...notes]);
  const { items } = document.getIn(["spec", "workloads"]) as YAMLSeq<YAMLMap>;
  items.forEach((entry, i) => {
    entry.flow = true;
    entry.commentBefore = comment(workloadNotes[i] ?? []);
  });
  return [document.toString({ lineWidth: 0, directives: false }).trimEnd()];
}

/** An owner's name can be any text, and kubectl ends a comment at line breaks beyond ASCII too. */
function comment(sentences: readonly string[]): string {
  return sentences.map((sentence) => ` ${sentence.replaceAll(/[^ -~]/g, "_")}`).join("\n");
}
