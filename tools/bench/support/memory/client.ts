/** Sends the named floods to an address at once, keeps their connections for a moment, and leaves. */
import { setTimeout as sleep } from "node:timers/promises";
import { FLOODS } from "./floods.ts";

const [host, port, ...names] = process.argv.slice(2) as [string, string, ...string[]];
await Promise.all(
  names.map((name) => FLOODS[name]!({ host, port: Number(port) }, names.length > 1 ? 0.25 : 1)),
);
await sleep(4000);
process.exit();
