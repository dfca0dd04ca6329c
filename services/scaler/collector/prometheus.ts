import { readFile } from "node:fs/promises";
import * as z from "zod";
import type { ActivitySettings } from "../../../shared/config/activity.ts";

const TIMEOUT_MS = 10_000;

const sample = z.object({
  metric: z.object({ name: z.string().optional() }),
  value: z.tuple([z.number(), z.string()]),
});
const answer = z.discriminatedUnion("status", [
  z.object({ status: z.literal("error"), error: z.string() }),
  z.object({
    status: z.literal("success"),
    data: z.object({ resultType: z.literal("vector"), result: z.array(sample) }),
    /** Thanos and others warn when they answer from only some of their stores. */
    warnings: z.array(z.string()).default([]),
  }),
]);

/** Evaluates PromQL, and gives the sum of the samples for each value of the label `name`. */
export async function queryPrometheus(
  { prometheusUrl, tokenFile }: ActivitySettings,
  query: string,
  signal: AbortSignal,
): Promise<Map<string, number>> {
  const token = tokenFile && (await readFile(tokenFile, "utf8")).trim();
  // The error for an invalid header would repeat the token.
  if (/[^!-~]/.test(token)) throw new Error(`${tokenFile} has more than a token in it`);
  const response = await fetch(`${prometheusUrl.replace(/\/+$/, "")}/api/v1/query`, {
    method: "POST",
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: new URLSearchParams({ query }),
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  });
  const { data: body } = answer.safeParse(await response.json().catch(() => undefined));
  if (!body) throw new Error(`Prometheus answered with status ${response.status} and no instant vector`);
  if (body.status === "error") throw new Error(body.error);
  if (body.warnings.length > 0) throw new Error(`the answer may be partial: ${body.warnings.join("; ")}`);

  const sums = new Map<string, number>();
  for (const {
    metric: { name = "" },
    value,
  } of body.data.result) {
    const number = Number(value[1]);
    if (Number.isFinite(number)) sums.set(name, (sums.get(name) ?? 0) + number);
  }
  return sums;
}
