import { isDeepStrictEqual } from "node:util";
import { HTTP_ROUTES } from "../../../shared/api/resources.ts";
import { readSchemaVersion, readSpecSchema, type Schema } from "../../../shared/kube/openapi.ts";
import { Listeners } from "../../../shared/runtime/listeners.ts";
import { messageOf } from "../../../shared/runtime/log.ts";
import type { ServiceContext } from "../../../shared/service/run-service.ts";
import { repeat } from "../../../shared/runtime/clock.ts";

type Context = Pick<ServiceContext, "kube" | "log" | "signal">;

const POLL_MS = 10_000;

/** Follows the schema of an HTTPRoute's spec. It polls, since watching the CRD would need a ClusterRole. */
export class HttpRouteSchemaPoll {
  readonly #context: Context;
  readonly #listeners = new Listeners<[]>();
  #schema: Schema | undefined;
  #version: string | undefined;
  #failure: string | undefined;

  readonly onChange = this.#listeners.add;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Undefined until the CRD is installed and its schema has been read. */
  get current(): Schema | undefined {
    return this.#schema;
  }

  /** Resolves after the first attempt, even a failed one. Without a schema, the controller assumes a current CRD. */
  start(): Promise<void> {
    return new Promise((resolve) => {
      void repeat(POLL_MS, this.#context.signal, () => this.#read().then(resolve)).then(resolve);
    });
  }

  async #read(): Promise<void> {
    const { kube, log, signal } = this.#context;
    try {
      const version = await readSchemaVersion(kube, HTTP_ROUTES, signal);
      // An API server that has just started publishes no custom resources yet, so the last schema stays.
      if (version === undefined || version === this.#version) return;
      const schema = await readSpecSchema(kube, HTTP_ROUTES, signal);
      if (!schema) return;
      [this.#version, this.#failure] = [version, undefined];
      if (isDeepStrictEqual(schema, this.#schema)) return;
      this.#schema = schema;
      this.#listeners.emit();
    } catch (error) {
      if (signal.aborted || messageOf(error) === this.#failure) return;
      this.#failure = messageOf(error);
      log.warn(`cannot read the schema of HTTPRoutes: ${this.#failure}`);
    }
  }
}
