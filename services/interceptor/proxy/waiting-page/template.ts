import type { Progress, ShownStep } from "./progress.ts";

export const MAX_PLACEHOLDERS = 64;

const PLACEHOLDER = /\{\{\s{0,80}(name|state|title|status|usualWait|steps|reloadAfter)\s{0,80}\}\}/g;
const STEP_LABELS: Readonly<Record<ShownStep["state"], string>> = {
  Waiting: "Waiting",
  Starting: "Starting",
  Ready: "Ready",
  Unwatched: "Started",
  Failing: "Failing",
};

type Placeholder = "name" | "state" | "title" | "status" | "usualWait" | "steps" | "reloadAfter";

/** An HTML page with placeholders. All its renderings share the text between those, which can be a megabyte. */
export class Template {
  readonly #parts: readonly (Buffer | Placeholder)[];

  private constructor(parts: readonly (Buffer | Placeholder)[]) {
    this.#parts = parts;
  }

  /** Undefined if the page has too many placeholders. Other text in braces is left as it is. */
  static parse(page: Buffer): Template | undefined {
    const parts: (Buffer | Placeholder)[] = [];
    let end = 0;
    // In Latin-1 a character is a byte, so a match's index is also its offset in the buffer.
    for (const { 0: text, 1: name, index } of page.toString("latin1").matchAll(PLACEHOLDER)) {
      if (parts.push(page.subarray(end, index), name as Placeholder) > 2 * MAX_PLACEHOLDERS) return undefined;
      end = index + text.length;
    }
    return new Template([...parts, page.subarray(end)]);
  }

  render({ name, state, status, usualWait, steps }: Progress, reloadAfter: number): Buffer[] {
    const title = `${name} is ${state === "asleep" ? "asleep" : "waking up"}`;
    const text = (value: string): Buffer => Buffer.from(escapeHtml(value));
    const values: Record<Placeholder, Buffer> = {
      name: text(name),
      state: text(state),
      title: text(title),
      status: text(status),
      usualWait: text(usualWait),
      reloadAfter: text(String(reloadAfter)),
      steps: Buffer.from(steps.map(listItem).join("")),
    };
    return this.#parts.map((part) => (typeof part === "string" ? values[part] : part));
  }
}

function listItem({ name, state }: ShownStep): string {
  const label = STEP_LABELS[state];
  return `<li class="${label.toLowerCase()}"><b>${escapeHtml(name)}</b> <span>${label}</span></li>`;
}

/** The result is safe in an element's text and in a quoted attribute. */
function escapeHtml(text: string): string {
  return text.replaceAll(/[&<>"'`]/g, (character) => `&#${character.charCodeAt(0)};`);
}
