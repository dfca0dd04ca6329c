import { setTimeout as sleep } from "node:timers/promises";
import { INTERCEPTOR_ROUTES } from "../../../../shared/api/resources.ts";
import type { Random } from "../../../simulation/machine/random.ts";
import type { Sandbox } from "../../../support/index.ts";

const MAX_OBJECTS = 6;

/** A route object that borrows the Service of its namespace's `warm` app. */
export function routeTo(namespace: string, name: string, labels: Record<string, string> = {}) {
  return {
    metadata: { namespace, name, labels },
    spec: {
      target: { service: "warm", port: 8080 },
      rules: [{ hosts: [`${name}.${namespace}.example.com`] }],
      scalingMetric: { concurrency: { targetValue: 100 } },
    },
  };
}

/** A tenant who never stops creating, editing, moving and deleting route objects. No name is used twice. */
export class Churn {
  changes = 0;
  readonly #sandbox: Sandbox;
  readonly #random: Random;
  readonly #namespaces: readonly string[];
  readonly #objects: { namespace: string; name: string }[] = [];
  #serial = 0;
  #running: Promise<void> | undefined;
  #stopping = false;

  constructor(sandbox: Sandbox, random: Random, namespaces: readonly string[]) {
    this.#sandbox = sandbox;
    this.#random = random;
    this.#namespaces = namespaces;
  }

  /** With `moves`, objects also change shards, and so does the `mover`, which has traffic. */
  start({ intervalMs = 500, moves = true } = {}): void {
    this.#stopping = false;
    this.#running ??= (async () => {
      while (!this.#stopping) {
        // The API server may be the thing that is broken. What it has accepted is what counts.
        await this.#change(moves).then(
          () => this.changes++,
          () => {},
        );
        await sleep(intervalMs);
      }
    })();
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    await this.#running;
    this.#running = undefined;
  }

  async #change(moves: boolean): Promise<unknown> {
    const [sandbox, random, objects] = [this.#sandbox, this.#random, this.#objects];
    const action =
      objects.length < 2 ? "create" : random.pick(["create", "edit", ...(moves ? ["move", "move"] : [])]);
    const labels = { track: random.pick(["alpha", "beta"]) };
    if (action === "create" && objects.length >= MAX_OBJECTS) {
      await sandbox.kube.delete(INTERCEPTOR_ROUTES, { metadata: objects[0]! });
      return objects.shift();
    }
    if (action === "create") {
      const object = routeTo(random.pick(this.#namespaces), `churn-${++this.#serial}`, labels);
      objects.push({ namespace: object.metadata.namespace, name: object.metadata.name });
      return sandbox.kube.create(INTERCEPTOR_ROUTES, object);
    }
    const mover = { namespace: this.#namespaces[0]!, name: "mover" };
    const { namespace, name } = action === "move" && random.chance(0.4) ? mover : random.pick(objects);
    const edit = { spec: { rules: [{ hosts: [`edit-${++this.#serial}.${namespace}.example.com`] }] } };
    return sandbox.patch(
      INTERCEPTOR_ROUTES,
      namespace,
      name,
      action === "move" ? { metadata: { labels } } : edit,
    );
  }
}
