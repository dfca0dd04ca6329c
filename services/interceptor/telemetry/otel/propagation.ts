import { type Context, ROOT_CONTEXT, type TextMapGetter, type TextMapPropagator } from "@opentelemetry/api";
import { CompositePropagator, W3CTraceContextPropagator } from "@opentelemetry/core";
import { fieldValues, withoutFields } from "../../http/fields.ts";
import type { Fields } from "../../http/message.ts";
import type { PropagatorName } from "../export-settings.ts";

/** Longer fields are ignored. No valid trace context is so long, and a queued span would keep it in memory. */
const MAX_FIELD_LENGTH = 4096;

const GETTER: TextMapGetter<Fields> = {
  keys: (fields) => fields.filter((_, i) => i % 2 === 0).map((name) => name.toLowerCase()),
  get(fields, name) {
    const values = fieldValues(fields, name);
    return values.length > 0 && values.join().length <= MAX_FIELD_LENGTH ? values : undefined;
  },
};

/** Reads the trace context from a request's fields, and writes it into those that the app gets. */
export class Propagation {
  readonly #propagator: TextMapPropagator;
  readonly #fieldNames: ReadonlySet<string>;

  constructor(propagators: TextMapPropagator[]) {
    this.#propagator = new CompositePropagator({ propagators });
    this.#fieldNames = new Set(this.#propagator.fields());
  }

  extract(fields: Fields): Context {
    return this.#propagator.extract(ROOT_CONTEXT, fields, GETTER);
  }

  /** Returns a copy of `fields` in which `context` replaces the client's. */
  inject(context: Context, fields: Fields): Fields {
    const injected = withoutFields(fields, this.#fieldNames);
    this.#propagator.inject(context, injected, {
      set: (carrier: string[], name, value) => {
        if (value !== "") carrier.push(name, value);
      },
    });
    return injected;
  }
}

/** `baggage` needs no propagator: the interceptor adds none, so the client's field passes as it came. */
export async function loadPropagation(names: readonly PropagatorName[]): Promise<Propagation> {
  const propagators: TextMapPropagator[] = [];
  for (const name of names) {
    if (name === "tracecontext") propagators.push(new W3CTraceContextPropagator());
    if (name === "b3" || name === "b3multi") {
      const { B3InjectEncoding, B3Propagator } = await import("@opentelemetry/propagator-b3");
      const injectEncoding = name === "b3" ? B3InjectEncoding.SINGLE_HEADER : B3InjectEncoding.MULTI_HEADER;
      propagators.push(new B3Propagator({ injectEncoding }));
    }
  }
  return new Propagation(propagators);
}
