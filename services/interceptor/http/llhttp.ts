/**
 * Wraps Node's own llhttp parser. node:http adds two stream objects per message, which cost more than all the rest of
 * proxying. The binding is undocumented, so only this file uses it, and llhttp-check.ts tests it at each start.
 */
import { METHODS } from "node:http";
import { createRequire } from "node:module";
import { FIELD_BYTES } from "../memory/sizes.ts";
import { type Fields, NO_FIELDS } from "./message.ts";

export interface ParsedHead {
  readonly major: number;
  readonly minor: number;
  readonly fields: Fields;
  readonly method: string;
  readonly target: string;
  readonly status: number;
  readonly reason: string;
  /** Parsing stops at the end of this message: what follows may be another protocol. */
  readonly upgrade: boolean;
  readonly keepAlive: boolean;
}

/** A handler only stores what it is given. It must not throw, or do anything that could feed or close the parser. */
export interface ParserHandler {
  /** Returns true if the message has no body whatever its fields say, as in the answer to HEAD. */
  onHead(head: ParsedHead): boolean;
  /** `chunk` is a copy, so the buffer given to `feed` can be reused. */
  onBody(chunk: Buffer): void;
  onEnd(trailers: Fields): void;
}

export interface ParseError {
  readonly code: string;
  readonly reason: string;
}

interface NativeParser {
  [callback: number]: unknown;
  initialize(type: number, resource: object, maxHeaderBytes: number, leniency: number): void;
  execute(chunk: Buffer): number | ParseError;
  finish(): ParseError | undefined;
  close(): void;
}

type Callback = "Headers" | "HeadersComplete" | "Body" | "MessageComplete";
type Leniency = "None" | "SpacesAfterChunkSize";
type MessageType = "REQUEST" | "RESPONSE";
type Binding = (new () => NativeParser) &
  Record<MessageType | `kLenient${Leniency}` | `kOn${Callback}`, number>;

const { HTTPParser } = createRequire(import.meta.url)("_http_common") as { HTTPParser: Binding };

/** The binding reports a method by a number whose table it does not export, so ask it for each one. */
function learnMethods(): string[] {
  const names: string[] = [];
  for (const name of METHODS) {
    const native = new HTTPParser();
    native.initialize(HTTPParser.REQUEST, {}, 0, HTTPParser.kLenientNone);
    native[HTTPParser.kOnHeadersComplete] = (_major: number, _minor: number, _: Fields, method: number) => {
      names[method] = name;
      return 0;
    };
    native.execute(Buffer.from(`${name} / HTTP/1.1\r\n\r\n`));
    native.close();
  }
  return names;
}

const METHOD_NAMES = learnMethods();

/** Requests are parsed strictly. An app may pad a chunk's size with spaces, because the size stays unambiguous. */
const LENIENCY: Record<MessageType, number> = {
  REQUEST: HTTPParser.kLenientNone,
  RESPONSE: HTTPParser.kLenientSpacesAfterChunkSize,
};

const HIDDEN_ERROR: ParseError = { code: "HPE_INVALID_BODY", reason: "Invalid chunk or trailer" };
const CLOSED: ParseError = { code: "HPE_CLOSED_CONNECTION", reason: "Data after the end" };

export class Parser {
  readonly #type: MessageType;
  readonly #maxHeaderBytes: number;
  readonly #handler: ParserHandler;
  #native: NativeParser | undefined;
  #inMessage = false;
  /** Whether the last head allows another message after its own. */
  #keepAlive = true;
  /** From the head of a message with `upgrade` on, the binding returns a byte count in place of any error. */
  #hidesErrors = false;
  // The binding hands over long header sections, and all trailers, in instalments.
  #fields: string[] | undefined;
  #target = "";
  /** Input since the last head or piece of body, which may be part of a header or trailer section. */
  #pendingBytes = 0;
  /** The binding copies a section that spans reads, and keeps that copy after the message has ended. */
  #retainedBytes = 0;
  #bodyBytesInRead = 0;

  constructor(type: MessageType, maxHeaderBytes: number, handler: ParserHandler) {
    this.#type = type;
    this.#maxHeaderBytes = maxHeaderBytes;
    this.#handler = handler;
    this.reset();
  }

  /** Whether a message has begun and not ended. */
  get inMessage(): boolean {
    return this.#inMessage;
  }

  /** Whether the next byte would begin a message, so that the caller may read a whole one in the parser's place. */
  get awaitsMessage(): boolean {
    return this.#native !== undefined && !this.#inMessage && this.#keepAlive;
  }

  get memoryBytes(): number {
    // The fields that were handed over are in the binding's copy too.
    const fields =
      this.#fields === undefined ? 0 : this.#pendingBytes + (this.#fields.length / 2) * FIELD_BYTES;
    return this.#pendingBytes + this.#retainedBytes + fields;
  }

  /**
   * Returns the number of bytes parsed, which is at least one. That is the whole chunk, unless a message with `upgrade`
   * ended sooner. An error closes the parser.
   */
  feed(chunk: Buffer): number | ParseError {
    const native = this.#native;
    if (native === undefined) return CLOSED;
    this.#bodyBytesInRead = 0;
    let result = native.execute(chunk);
    if (this.#hidesErrors && this.#inMessage) {
      // The count is the error's offset. If that is the end of the chunk, only asking again tells.
      if (result !== chunk.length || native.execute(chunk.subarray(0, 0)) !== 0) result = HIDDEN_ERROR;
    }
    if (typeof result !== "number") {
      this.close();
      return result;
    }
    // Between messages, `finish` only reports whether a head has begun. A callback for that would cost far more.
    this.#inMessage ||= native.finish() !== undefined;
    if (this.#inMessage) {
      this.#pendingBytes += chunk.length - this.#bodyBytesInRead;
    } else if (this.#hidesErrors || this.#retainedBytes > 0) {
      this.reset();
    }
    return result;
  }

  /** Reports the end of input, which completes a response that has no other framing. */
  finish(): void {
    this.#native?.finish();
  }

  /** Forgets all input, also after an error. */
  reset(): void {
    this.close();
    const native = new HTTPParser();
    native.initialize(HTTPParser[this.#type], {}, this.#maxHeaderBytes, LENIENCY[this.#type]);
    native[HTTPParser.kOnHeaders] = (fields: Fields, target: string) => {
      (this.#fields ??= []).push(...fields);
      this.#target += target;
    };
    native[HTTPParser.kOnHeadersComplete] = (
      major: number,
      minor: number,
      fields: Fields | undefined,
      method: number | undefined,
      target: string | undefined,
      status: number | undefined,
      reason: string | undefined,
      upgrade: boolean,
      keepAlive: boolean,
    ) => {
      this.#inMessage = true;
      this.#hidesErrors = upgrade;
      this.#keepAlive = keepAlive;
      this.#endSection();
      const skipBody = this.#handler.onHead({
        major,
        minor,
        target: target ?? this.#target,
        fields: fields ?? this.#takeFields(),
        method: method === undefined ? "" : (METHOD_NAMES[method] ?? ""),
        status: status ?? 0,
        reason: reason ?? "",
        upgrade,
        keepAlive,
      });
      return skipBody ? 1 : 0;
    };
    native[HTTPParser.kOnBody] = (chunk: Buffer) => {
      this.#pendingBytes = 0;
      this.#bodyBytesInRead += chunk.length;
      this.#handler.onBody(chunk);
    };
    native[HTTPParser.kOnMessageComplete] = () => {
      this.#inMessage = false;
      this.#endSection();
      this.#handler.onEnd(this.#takeFields());
    };
    this.#native = native;
    this.#keepAlive = true;
  }

  /** Frees the native parser, which garbage collection does not. */
  close(): void {
    this.#native?.close();
    this.#native = undefined;
    this.#inMessage = this.#hidesErrors = false;
    this.#pendingBytes = this.#retainedBytes = 0;
    this.#takeFields();
  }

  #endSection(): void {
    this.#retainedBytes += this.#pendingBytes;
    this.#pendingBytes = 0;
  }

  #takeFields(): Fields {
    const fields = this.#fields ?? NO_FIELDS;
    this.#fields = undefined;
    this.#target = "";
    return fields;
  }
}
