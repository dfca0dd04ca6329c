/** Finds where the head of an app's HTTP/1.x response ends, and mends the faults that leave its meaning certain. */
import { BodyBuffer, copyOf } from "./body-buffer.ts";
import { isNamed } from "./fields.ts";

const CR = 13;
const LF = 10;
const START = "HTTP/";

/** Collects one head after another. A line may end in CRLF or in a line feed alone. */
export class HeadScanner {
  #head: Buffer | undefined;
  readonly #earlier = new BodyBuffer();
  /** Whether the line so far has anything but a CR. */
  #lineHasText = false;

  /** The bytes of an incomplete head. */
  get length(): number {
    return this.#earlier.length;
  }

  get memoryBytes(): number {
    return this.#earlier.memoryBytes;
  }

  /** Returns where in `data` the head ends, or the length of `data` if it goes on; -1 if this is no HTTP response. */
  scan(data: Buffer): number {
    const seen = this.#earlier.length;
    let start = 0;
    if (seen === 0) while (data[start] === CR || data[start] === LF) start++;
    for (let i = seen; i < START.length && start + i - seen < data.length; i++) {
      if (data[start + i - seen] !== START.charCodeAt(i)) return -1;
    }
    for (let i = start; i < data.length; i++) {
      const byte = data[i];
      if (byte === CR) continue;
      if (byte !== LF) {
        this.#lineHasText = true;
        // Nothing else on this line matters, and a native search skips it far faster than this loop.
        i = data.indexOf(LF, i);
        if (i < 0) break;
      }
      if (!this.#lineHasText) {
        this.#head = this.#complete(data.subarray(start, i + 1));
        return i + 1;
      }
      this.#lineHasText = false;
    }
    if (start < data.length) this.#earlier.push(copyOf(data.subarray(start)));
    return data.length;
  }

  /** The head that `scan` has just completed, if it has. It may be a view of that call's input. */
  takeHead(): Buffer | undefined {
    const head = this.#head;
    this.#head = undefined;
    return head;
  }

  #complete(last: Buffer): Buffer {
    if (this.#earlier.length === 0) return last;
    this.#earlier.push(last);
    return this.#earlier.take();
  }
}

/**
 * Writes a head as a strict parser wants it: CRLF after each line, no folded field, no space before a colon
 * (RFC 9112, sections 2.2 and 5), and one Content-Length where several agree (RFC 9110, section 8.6).
 */
export function repairHead(head: Buffer): Buffer {
  const [statusLine, ...lines] = head.toString("latin1").split(/\r?\n/).slice(0, -2);
  const unfolded: string[] = [];
  for (const line of lines) {
    if (/^[ \t]/.test(line) && unfolded.length > 0) unfolded.push(`${unfolded.pop()} ${trimmed(line)}`);
    else unfolded.push(line);
  }

  let text = `${statusLine}\r\n`;
  const lengths = new Set<string>();
  for (const line of unfolded) {
    const [, name, value = ""] = /^([^ \t:]+)[ \t]*:(.*)$/s.exec(line) ?? [];
    if (name === undefined) text += `${line}\r\n`;
    else if (isNamed(name, "content-length"))
      for (const length of value.split(",")) lengths.add(trimmed(length));
    else text += `${name}:${value}\r\n`;
  }
  // Lengths that differ stay, for the parser to refuse.
  for (const length of lengths) text += `Content-Length: ${length}\r\n`;
  return Buffer.from(`${text}\r\n`, "latin1");
}

/** Without spaces and tabs at its ends. `trim` would also take a stray CR, or a byte of a UTF-8 character. */
function trimmed(text: string): string {
  return /[^ \t](?:.*[^ \t])?/s.exec(text)?.[0] ?? "";
}
