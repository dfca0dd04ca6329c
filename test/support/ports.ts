/**
 * Ports for programs that need their port number before they start. They lie below the range that the kernel
 * hands out by itself, and in a block that no other test file uses, so nothing takes one in the meantime.
 */
import { createServer, type Server } from "node:net";

const FIRST = 20_000;
const END = 32_000;
const BLOCK = 100;

function listenOn(port: number): Promise<Server | undefined> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(undefined));
    server.listen(port, "127.0.0.1", () => resolve(server.unref()));
  });
}

async function* unusedPorts(): AsyncGenerator<number, never> {
  for (let block = FIRST; block < END; block += BLOCK) {
    // A block belongs to whoever listens on its first port.
    if (!(await listenOn(block))) continue;
    for (let port = block + 1; port < block + BLOCK; port++) {
      const probe = await listenOn(port);
      if (!probe) continue;
      await new Promise((resolve) => probe.close(resolve));
      yield port;
    }
  }
  throw new Error(`no free port from ${FIRST} to ${END}: end some test runs`);
}

const ports = unusedPorts();

export async function freePort(): Promise<number> {
  return (await ports.next()).value;
}
