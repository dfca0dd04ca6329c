/** `npm run bench`: runs files of tools/bench, and prints their results as Markdown. */
import { readdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg } from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { Bench, type BenchOptions } from "./bench.ts";

const FOLDER = join(import.meta.dirname, "..");
const KNOWN = readdirSync(FOLDER).flatMap((file) => /^([\w-]+)\.ts$/.exec(file)?.[1] ?? []);
/** These take too long to run unasked. */
const LONG = ["growth", "shards"];

function positive(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Write a whole number above 0.");
  return Number(text);
}

const program = new Command("npm run bench --")
  .argument("[names...]", `any of ${KNOWN.join(", ")}; all but ${LONG.join(" and ")} if none is given`)
  .option(
    "--peers <folder>",
    "binaries of KEDA and its HTTP add-on, to measure them too (test/support/peers.ts names them)",
  )
  .option("--haproxy <binary>", "measure HAProxy too")
  .option("--rounds <n>", "in place of each benchmark's own number", positive)
  .option("--json <file>", "also write every sample there")
  .option("--reuse", "use the sandbox that `npm start` has running")
  .parse();
const { peers, json, ...options } = program.opts<BenchOptions & { peers?: string; json?: string }>();
const unknown = program.args.find((name) => !KNOWN.includes(name));
if (unknown !== undefined)
  program.error(`there is no benchmark "${unknown}"; choose from ${KNOWN.join(", ")}`);
if (peers !== undefined) process.env.SHARDGATE_PEERS = resolve(peers);

let bench: Bench | undefined;
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => void Promise.resolve(bench?.close()).finally(() => process.exit(130)));
}

console.log(
  `${availableParallelism()} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]?.toFixed(1)}`,
);
const samples: Record<string, unknown> = {};
for (const name of program.args.length > 0 ? program.args : KNOWN.filter((each) => !LONG.includes(each))) {
  const startedAt = performance.now();
  bench = new Bench(options);
  try {
    await (await import(join(FOLDER, `${name}.ts`))).default(bench);
  } catch (error) {
    console.error(`${name} failed:`, error);
    process.exitCode = 1;
  }
  await bench.close();
  console.log(
    `\n${name} (${Math.round((performance.now() - startedAt) / 1000)} s)\n\n${bench.results.toString()}`,
  );
  samples[name] = bench.results;
  if (json !== undefined) writeFileSync(json, `${JSON.stringify(samples)}\n`);
}
process.exit();
