import {
  type sendUnaryData,
  type ServerUnaryCall,
  type ServerWritableStream,
  status,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { type Key, makeKey } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { quote } from "../../../shared/api/spec-error.ts";
import { TRIGGER_KEYS } from "../../../shared/kube/autoscalers.ts";
import { type Demand, stableWindowOf, type Windows } from "../load/demand.ts";
import { isActive, metricName, metricValue, qualifiedMetricName, type Subject } from "./answers.ts";
import { WakeStream } from "./wake-stream.ts";

/** In place of a route object, this key makes a trigger scale the interceptors themselves. */
const INTERCEPTORS_KEY = "interceptorTargetPendingRequests";
const MAX_STREAMS = 20_000;

export interface Trigger {
  readonly name: string;
  readonly namespace: string;
  readonly metadata: Readonly<Record<string, string>>;
}

interface Quantity {
  readonly metric: string;
  readonly whole: number;
  readonly exact: number;
}

type Quantities = { quantities: Quantity[] };
type Stream<Message> = ServerWritableStream<Trigger, Message>;

export interface KedaSource {
  /** Undefined unless this shard serves the route object. */
  subject(key: Key, scaledObjectName: string): (Subject & { demands(): Demand[] }) | undefined;
  /** Requests in progress in the whole shard. */
  totalOpen(): number;
}

class Refusal extends Error {
  readonly code: status;

  constructor(code: status, message: string) {
    super(message);
    this.code = code;
  }
}

/** KEDA's external-scaler protocol. No call carries counts or changes anything. */
export class KedaService {
  readonly #source: KedaSource;
  readonly #windows: Windows;
  readonly #listeners = new Map<Key, Set<() => void>>();
  readonly #streams = new Set<{ end(): void }>();

  constructor(source: KedaSource, windows: Windows) {
    this.#source = source;
    this.#windows = windows;
  }

  get openStreams(): number {
    return this.#streams.size;
  }

  get handlers(): UntypedServiceImplementation {
    return {
      GetMetricSpec: unary((trigger: Trigger) => this.#targets(trigger)),
      GetMetrics: unary(({ trigger, metric }: { trigger: Trigger | null; metric: string }) =>
        this.#measurements(trigger ?? { name: "", namespace: "", metadata: {} }, metric),
      ),
      IsActive: unary((trigger: Trigger) => ({
        active: scalesInterceptors(trigger) || isActive(this.#subject(trigger)),
      })),
      StreamIsActive: streaming((call: Stream<{ active: true }>) => this.#streamWakeUps(call)),
      StreamMetricSpec: streaming((call: Stream<Quantities>) => this.#streamTargets(call)),
    };
  }

  /** Call when a route object, or the load that counts for it, has changed. */
  notify(key: Key): void {
    for (const listener of this.#listeners.get(key) ?? []) listener();
  }

  /** After a clean end KEDA reconnects in 2 s. After a broken stream it may wait a minute. */
  endStreams(): void {
    for (const stream of this.#streams) stream.end();
  }

  #targets(trigger: Trigger): Quantities {
    if (!scalesInterceptors(trigger)) return targetsOf(this.#subject(trigger).route);
    const text = trigger.metadata[INTERCEPTORS_KEY] ?? "";
    if (!/^\s*[1-9]\d{0,8}\s*$/.test(text)) {
      throw new Refusal(
        status.INVALID_ARGUMENT,
        `${INTERCEPTORS_KEY}: ${quote(text)} is not a whole number above 0`,
      );
    }
    return { quantities: [quantity(qualifiedMetricName(trigger.namespace, trigger.name), Number(text))] };
  }

  #measurements(trigger: Trigger, metric: string): Quantities {
    if (scalesInterceptors(trigger)) {
      return {
        quantities: [
          quantity(qualifiedMetricName(trigger.namespace, trigger.name), this.#source.totalOpen()),
        ],
      };
    }
    const subject = this.#subject(trigger);
    const all = subject.demands().map((demand) => {
      const windowMs = stableWindowOf(demand.target, this.#windows);
      return quantity(metricName(subject.route, demand.target), metricValue(subject, demand, windowMs));
    });
    const quantities = all.filter((candidate) => metric === "" || candidate.metric === metric);
    if (quantities.length > 0) return { quantities };
    const known = all.map((candidate) => candidate.metric).join(" and ");
    throw new Refusal(status.NOT_FOUND, `${subject.route.key} has no metric ${quote(metric)}, only ${known}`);
  }

  #streamWakeUps(call: Stream<{ active: true }>): void {
    const trigger = call.request;
    if (scalesInterceptors(trigger)) return this.#follow(call, "", () => {});
    const key = routeKeyOf(trigger);
    const stream = new WakeStream(
      () => this.#source.subject(key, trigger.name),
      () => call.writableNeedDrain || call.writableEnded || call.write({ active: true }),
    );
    call.once("close", () => stream.close());
    this.#follow(call, key, () => stream.update());
  }

  #streamTargets(call: Stream<Quantities>): void {
    const trigger = call.request;
    const key = scalesInterceptors(trigger) ? "" : routeKeyOf(trigger);
    let sent = "";
    this.#follow(call, key, () => {
      if (key !== "" && !this.#source.subject(key, trigger.name)) return;
      const targets = this.#targets(trigger);
      if (JSON.stringify(targets) === sent || call.writableEnded) return;
      sent = JSON.stringify(targets);
      call.write(targets);
    });
  }

  /** A stream for a route object that is not here yet stays open, since an error would make KEDA back off. */
  #follow(
    call: Stream<never> | Stream<Quantities> | Stream<{ active: true }>,
    key: Key,
    listener: () => void,
  ): void {
    if (this.#streams.size >= MAX_STREAMS) {
      throw new Refusal(status.RESOURCE_EXHAUSTED, `this scaler already serves ${MAX_STREAMS} streams`);
    }
    listener();
    const listeners = this.#listeners.get(key) ?? new Set();
    this.#listeners.set(key, listeners.add(listener));
    this.#streams.add(call);
    call.once("close", () => {
      this.#streams.delete(call);
      listeners.delete(listener);
      if (listeners.size === 0) this.#listeners.delete(key);
    });
  }

  #subject(trigger: Trigger): NonNullable<ReturnType<KedaSource["subject"]>> {
    const key = routeKeyOf(trigger);
    const subject = this.#source.subject(key, trigger.name);
    if (subject) return subject;
    throw new Refusal(
      status.NOT_FOUND,
      `this shard does not serve ${key}; check the name, and that scalerAddress is the scaler of the shard in its owner label`,
    );
  }
}

function routeKeyOf({ namespace, metadata }: Trigger): Key {
  for (const [kind, field] of Object.entries(TRIGGER_KEYS)) {
    const name = metadata[field]?.trim();
    if (name) return makeKey(kind, namespace, name);
  }
  const fields = [...Object.values(TRIGGER_KEYS), INTERCEPTORS_KEY].join(", ");
  throw new Refusal(status.INVALID_ARGUMENT, `set one of ${fields} in the trigger's metadata`);
}

function scalesInterceptors({ metadata }: Trigger): boolean {
  return INTERCEPTORS_KEY in metadata && !Object.values(TRIGGER_KEYS).some((field) => field in metadata);
}

function targetsOf(route: RouteObject): Quantities {
  return {
    quantities: route.scaling.targets.map((target) => quantity(metricName(route, target), target.value)),
  };
}

function quantity(metric: string, value: number): Quantity {
  const exact = Math.round(value * 1000) / 1000;
  return { metric, whole: Math.ceil(exact), exact };
}

function unary<Request, Response>(answer: (request: Request) => Response) {
  return (call: ServerUnaryCall<Request, Response>, callback: sendUnaryData<Response>): void => {
    try {
      callback(null, answer(call.request));
    } catch (error) {
      callback(error as Error);
    }
  };
}

function streaming<Message>(open: (call: Stream<Message>) => void) {
  return (call: Stream<Message>): void => {
    try {
      open(call);
    } catch (error) {
      call.emit("error", error);
    }
  };
}
