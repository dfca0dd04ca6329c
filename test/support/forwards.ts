import { once } from "node:events";
import { createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { tunnel } from "../../tools/sandbox/control.ts";
import type { Layout } from "../../tools/sandbox/layout.ts";
import { splice } from "../../tools/sandbox/splice.ts";

/** Ports on the machine's loopback that lead to addresses inside a sandbox. */
export class Forwards {
  readonly #layout: Layout;
  readonly #servers = new Map<string, Server>();
  readonly #clients = new Set<Socket>();

  constructor(layout: Layout) {
    this.#layout = layout;
  }

  async to(address: string): Promise<string> {
    const server = this.#servers.get(address) ?? this.#listen(address);
    if (!server.listening) await once(server, "listening");
    return `127.0.0.1:${(server.address() as AddressInfo).port}`;
  }

  close(): void {
    for (const server of this.#servers.values()) server.close();
    for (const client of this.#clients) client.destroy();
    this.#servers.clear();
  }

  #listen(address: string): Server {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
      this.#clients.add(client.on("error", () => {}).once("close", () => this.#clients.delete(client)));
      tunnel(this.#layout, address).then(
        (inside) => (client.destroyed ? inside.destroy() : splice(client, inside)),
        () => client.destroy(),
      );
    });
    this.#servers.set(address, server);
    return server.listen(0, "127.0.0.1");
  }
}
