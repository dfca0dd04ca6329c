import type { Readable, Writable } from "node:stream";
import { styleText } from "node:util";
import { stringify } from "yaml";
import { printable } from "./text.ts";

/** Without a format, the output is text for people. `wide` is that text with nothing left out. */
export type Format = "json" | "yaml" | "wide";

type Output = Writable & { readonly isTTY?: boolean; readonly columns?: number };

/** The part of `process` that the commands use. */
export interface Streams {
  readonly stdin: Readable;
  readonly stdout: Output;
  readonly stderr: Output;
  exitCode?: number | string | null | undefined;
}

const CLEAR_LINE = "\r\u001B[K";
const CLEAR_SCREEN = "\u001B[H\u001B[2J";

/** Reports go to standard output; warnings and progress to standard error, so that `-o json` can be piped. */
export class Terminal {
  readonly streams: Streams;
  readonly #format: Format | undefined;
  #warned = new Set<string>();
  #warnedBefore = new Set<string>();
  #printed: string | undefined;
  #progress = "";

  constructor(format: Format | undefined, streams: Streams) {
    this.streams = streams;
    this.#format = format;
    // EPIPE is no failure: it means that the reader, such as `head`, has seen enough.
    streams.stdout.on("error", (error: NodeJS.ErrnoException) =>
      process.exit(error.code === "EPIPE" ? 0 : 1),
    );
  }

  get wide(): boolean {
    return this.#format === "wide";
  }

  get forPeople(): boolean {
    return this.#format !== "json" && this.#format !== "yaml";
  }

  /** Prints a report, unless it reads the same as the last. With `redraw`, on a terminal, it replaces that one. */
  print<Report>(report: Report, render: (report: Report) => string[], { redraw = false } = {}): void {
    const text = this.#text(report, render);
    if (text === this.#printed) return;
    this.progress("");
    const inPlace = redraw && this.forPeople && isScreen(this.streams.stdout);
    const separator = this.#format === "yaml" ? "---\n" : this.forPeople ? "\n" : "";
    this.streams.stdout.write((inPlace ? CLEAR_SCREEN : this.#printed === undefined ? "" : separator) + text);
    if (inPlace) for (const message of this.#warned) writeWarning(this.streams.stderr, message);
    this.#printed = text;
  }

  /** Prints a warning, unless it has been printed already. */
  readonly warn = (message: string): void => {
    const known = this.#warned.has(message) || this.#warnedBefore.has(message);
    this.#warned.add(message);
    if (known) return;
    this.progress("");
    writeWarning(this.streams.stderr, message);
  };

  /** Prints a line of progress that stays. */
  log(message: string): void {
    const overwritable = this.#progress;
    this.progress("");
    this.streams.stderr.write(`${printable(message)}\n`);
    this.progress(overwritable);
  }

  /** Ends one round of a watch. A warning that the next round does not repeat is given anew if it returns. */
  forgetOldWarnings(): void {
    [this.#warnedBefore, this.#warned] = [this.#warned, new Set()];
  }

  /** Shows a line that the next one overwrites. If standard error is no terminal, it prints the line only with `log`. */
  progress(message: string, { log = false } = {}): void {
    if (message === this.#progress) return;
    this.#progress = message;
    const { stderr } = this.streams;
    if (isScreen(stderr)) stderr.write(CLEAR_LINE + printable(message).slice(0, (stderr.columns || 80) - 1));
    else if (log) stderr.write(`${printable(message)}\n`);
  }

  #text<Report>(report: Report, render: (report: Report) => string[]): string {
    if (this.#format === "json") return escapeControls(`${JSON.stringify(report, undefined, 2)}\n`);
    if (this.#format === "yaml")
      return escapeControls(stringify(report, { aliasDuplicateObjects: false, version: "1.1" }));
    // Tenants write part of this text, and must not get to steer an operator's terminal.
    const safe = JSON.stringify(report, (_key, value: unknown) =>
      typeof value === "string" ? printable(value) : value,
    );
    return `${render(JSON.parse(safe) as Report).join("\n")}\n`;
  }
}

/** JSON and YAML put these control characters between double quotes, but leave them for a terminal to obey. */
function escapeControls(text: string): string {
  return text.replace(/[\u007F-\u009F]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

function writeWarning(stderr: Output, message: string): void {
  const label = styleText("yellow", "warning:", { stream: stderr });
  stderr.write(`${label} ${printable(message)}\n`);
}

function isScreen(stream: Output): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}
