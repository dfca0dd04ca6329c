import type {
  sendUnaryData,
  ServerUnaryCall,
  ServerWritableStream,
  status,
  UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { type Key, makeKey } from "../../../shared/api/meta.ts";
import type { RouteObject } from "../../../shared/api/route-object.ts";
import { quote } from "../../../shared/api/spec-error.ts";
import { TRIGGER_KEYS } from "../../../shared/kube/autoscalers.ts";
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import { type Load, stableWindowOf, type Windows } from "../collector/windows.ts";
import { isActive, metricName, metricValue, qualifiedMetricName, type TriggerSnapshot } from "./answers.ts";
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

type MeasuredSnapshot = TriggerSnapshot & { loads(): Load[] };

export interface KedaSource {
  /** Undefined unless this shard serves the route object. */
  snapshot(key: Key, scaledObjectName: string): MeasuredSnapshot | undefined;
  /** Requests in progress in the whole shard. */
  totalOpen(): number;
}

// These are spelled out, because importing their values would load the library before any client has come.
const INVALID_ARGUMENT: status.INVALID_ARGUMENT = 3;
const NOT_FOUND: status.NOT_FOUND = 5;
const RESOURCE_EXHAUSTED: status.RESOURCE_EXHAUSTED = 8;

class GrpcError extends Error {
  readonly code: status;

  constructor(code: status, message: string) {
    super(message);
    this.code = code;
  }
}

/** Implements KEDA's external-scaler protocol. Every call only reads: none reports load or changes anything. */
export class KedaService {
  readonly #source: KedaSource;
  readonly #windows: Windows;
  readonly #listeners = new MultiMap<Key, () => void>();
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
        active: scalesInterceptors(trigger) || isActive(this.#snapshot(trigger)),
      })),
      StreamIsActive: streaming((call: Stream<{ active: true }>) => this.#streamWakeUps(call)),
      StreamMetricSpec: streaming((call: Stream<Quantities>) => this.#streamTargets(call)),
    };
  }

  /** Call when a route object, or the load that counts for it, has changed. */
  notify(key: Key): void {
    for (const listener of this.#listeners.get(key)) listener();
  }

  /** Ends the streams cleanly, so that KEDA reconnects in 2 s. After a broken stream it may wait a minute. */
  endStreams(): void {
    for (const stream of this.#streams) stream.end();
  }

  #targets(trigger: Trigger): Quantities {
    if (!scalesInterceptors(trigger)) return targetsOf(this.#snapshot(trigger).route);
    const text = trigger.metadata[INTERCEPTORS_KEY] ?? "";
    if (!/^\s*[1-9]\d{0,8}\s*$/.test(text)) {
      throw new GrpcError(
        INVALID_ARGUMENT,
        `${INTERCEPTORS_KEY}: ${quote(text)} is not a whole number above 0`,
      );
    }
    return interceptorQuantities(trigger, Number(text));
  }

  #measurements(trigger: Trigger, metric: string): Quantities {
    if (scalesInterceptors(trigger)) return interceptorQuantities(trigger, this.#source.totalOpen());
    const snapshot = this.#snapshot(trigger);
    const all = snapshot.loads().map((load) => {
      const windowMs = stableWindowOf(load.target, this.#windows);
      return quantity(metricName(snapshot.route, load.target), metricValue(snapshot, load, windowMs));
    });
    const quantities = all.filter((candidate) => metric === "" || candidate.metric === metric);
    if (quantities.length > 0) return { quantities };
    const known = all.map((candidate) => candidate.metric).join(" and ");
    throw new GrpcError(NOT_FOUND, `${snapshot.route.key} has no metric ${quote(metric)}, only ${known}`);
  }

  #streamWakeUps(call: Stream<{ active: true }>): void {
    const trigger = call.request;
    if (scalesInterceptors(trigger)) return this.#subscribe(call, "", () => {});
    const key = routeKeyOf(trigger);
    const stream = new WakeStream(
      () => this.#source.snapshot(key, trigger.name),
      () => call.writableNeedDrain || call.writableEnded || call.write({ active: true }),
    );
    call.once("close", () => stream.close());
    this.#subscribe(call, key, () => stream.update());
  }

  #streamTargets(call: Stream<Quantities>): void {
    const trigger = call.request;
    const key = scalesInterceptors(trigger) ? "" : routeKeyOf(trigger);
    let sent = "";
    this.#subscribe(call, key, () => {
      if (key !== "" && !this.#source.snapshot(key, trigger.name)) return;
      const targets = this.#targets(trigger);
      if (JSON.stringify(targets) === sent || call.writableEnded) return;
      sent = JSON.stringify(targets);
      call.write(targets);
    });
  }

  /** A stream for a route object that is not here yet stays open, since an error would make KEDA back off. */
  #subscribe<Message>(call: Stream<Message>, key: Key, listener: () => void): void {
    if (this.#streams.size >= MAX_STREAMS) {
      throw new GrpcError(RESOURCE_EXHAUSTED, `this scaler already serves ${MAX_STREAMS} streams`);
    }
    listener();
    this.#listeners.add(key, listener);
    this.#streams.add(call);
    call.once("close", () => {
      this.#streams.delete(call);
      this.#listeners.delete(key, listener);
    });
  }

  #snapshot(trigger: Trigger): MeasuredSnapshot {
    const key = routeKeyOf(trigger);
    const snapshot = this.#source.snapshot(key, trigger.name);
    if (snapshot) return snapshot;
    throw new GrpcError(
      NOT_FOUND,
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
  throw new GrpcError(INVALID_ARGUMENT, `set one of ${fields} in the trigger's metadata`);
}

function scalesInterceptors({ metadata }: Trigger): boolean {
  return INTERCEPTORS_KEY in metadata && !Object.values(TRIGGER_KEYS).some((field) => field in metadata);
}

function interceptorQuantities({ namespace, name }: Trigger, value: number): Quantities {
  return { quantities: [quantity(qualifiedMetricName(namespace, name), value)] };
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
