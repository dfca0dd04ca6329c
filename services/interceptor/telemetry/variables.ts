/** Parses OTEL_* environment variables. The libraries would skip a bad value and export to a default instead. */
import { accessSync, constants } from "node:fs";

export type Environment = Readonly<Record<string, string | undefined>>;

/** A longer delay overflows Node's timers, which then fire at once. */
const MAX_INTEGER = 2 ** 31 - 1;

/**
 * Each method gives undefined for a variable that is unset or blank, and throws if its value is bad.
 * An error names the variable and the remedy, but never the value, which may be a secret.
 */
export class Variables {
  /** The variables that were read, in the spelling that the OpenTelemetry libraries accept. */
  readonly normalized: Record<string, string> = {};
  readonly #environment: Environment;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  /** The name of the first variable if that is set, or else of the second. */
  either(preferred: string, fallback: string): string {
    return this.#environment[preferred]?.trim() ? preferred : fallback;
  }

  text(name: string): string | undefined {
    return this.#read(name, (text) => text);
  }

  flag(name: string): boolean | undefined {
    const word = this.choice(name, ["true", "false"]);
    return word === undefined ? undefined : word === "true";
  }

  choice<const Word extends string>(name: string, words: readonly Word[]): Word | undefined {
    return this.#read(
      name,
      (text) =>
        words.find((word) => word === text.toLowerCase()) ?? fail(name, `write one of: ${words.join(", ")}`),
    );
  }

  choices<const Word extends string>(name: string, words: readonly Word[]): Word[] | undefined {
    const remedy = `write one or more of these, with commas between them: ${words.join(", ")}`;
    return this.#read(name, (text) =>
      Array.from(
        new Set(splitList(text.toLowerCase())),
        (item) => words.find((word) => word === item) ?? fail(name, remedy),
      ),
    );
  }

  integer(name: string, unit: string, min = 1): number | undefined {
    return this.#read(name, (text) =>
      /^\d+$/.test(text) && Number(text) >= min && Number(text) <= MAX_INTEGER
        ? Number(text)
        : fail(name, `write a whole number of ${unit}, from ${min} to ${MAX_INTEGER}`),
    );
  }

  ratio(name: string): number | undefined {
    return this.#read(name, (text) =>
      Number(text) >= 0 && Number(text) <= 1
        ? Number(text)
        : fail(name, "write a number from 0 to 1, such as 0.25"),
    );
  }

  endpoint(name: string, grpc: boolean): string | undefined {
    return this.#read(name, (text) => parseEndpoint(name, text, grpc));
  }

  file(name: string): string | undefined {
    return this.#read(name, (path) => {
      try {
        accessSync(path, constants.R_OK);
        return path;
      } catch {
        return fail(name, "cannot read this file; mount it with interceptor.extraVolumes");
      }
    });
  }

  /** Gives the decoded values of a list of headers. */
  headerValues(name: string): string[] {
    const remedy =
      'write name=value pairs in ASCII, with commas between them; percent-encode any "," ";" or "%" in a value';
    return splitList(this.text(name) ?? "").map((pair) => {
      const value = percentDecode(/^[\w.-]+\s*=\s*([^;]+)$/.exec(pair)?.[1] ?? "") ?? "";
      return /^[ -~]+$/.test(value) ? value : fail(name, remedy);
    });
  }

  /** The library drops all attributes without a word if one of them breaks these rules. */
  checkAttributes(name: string): void {
    const fits = (part: string): boolean => (percentDecode(part.trim())?.length ?? Infinity) <= 255;
    for (const pair of splitList(this.text(name) ?? "")) {
      if (/^[^=]+=[^=]*$/.test(pair) && pair.split("=").every(fits)) continue;
      fail(
        name,
        'write key=value pairs with commas between them, and at most 255 characters a side; percent-encode any "," "=" or "%" in them',
      );
    }
  }

  #read<Value extends string | number | string[]>(
    name: string,
    parse: (text: string) => Value,
  ): Value | undefined {
    const text = this.#environment[name]?.trim();
    if (text === undefined) return undefined;
    const value = text === "" ? undefined : parse(text);
    this.normalized[name] = String(value ?? "");
    return value;
  }
}

/** gRPC also takes `host:port`, which means TLS unless OTEL_EXPORTER_OTLP_INSECURE is true. */
export function parseEndpoint(name: string, text: string, grpc: boolean): string {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text).href;
  if (grpc && /^[^/]+:\d+$/.test(text) && URL.canParse(`http://${text}`)) return text;
  return fail(name, `write an http:// or https:// URL, such as http://collector:${grpc ? 4317 : 4318}`);
}

export function fail(name: string, remedy: string): never {
  throw new Error(`${name}: ${remedy}`);
}

function splitList(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter((item) => item !== "");
}

function percentDecode(text: string): string | undefined {
  try {
    return decodeURIComponent(text);
  } catch {
    return undefined;
  }
}
