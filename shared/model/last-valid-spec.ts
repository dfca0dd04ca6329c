/**
 * While a route object's spec is faulty, its last valid one stays in force. The owner then records that spec in an annotation,
 * for processes that start later and for the next owner. A valid object has no record, and costs no write.
 */
import * as z from "zod";
import { LAST_VALID_SPEC_ANNOTATION } from "../api/names.ts";
import { httpScaledObjectSpec, interceptorRouteSpec, type RouteResource } from "../api/route-resource.ts";
import { parseRoute } from "../api/parse-route.ts";
import type { RouteObject } from "../api/route-object.ts";

/** The API server allows 256 KiB for all of an object's annotations, and kubectl keeps a copy of the spec there too. */
const MAX_RECORD_BYTES = 64 * 1024;

export interface SpecVersion {
  readonly generation: number;
  readonly spec: RouteResource["spec"];
}

const recordOf = <Spec>(spec: z.ZodType<Spec>): z.ZodType<{ uid: string; generation: number; spec: Spec }> =>
  z.object({ uid: z.string(), generation: z.int(), spec });
const RECORDS = {
  HTTPScaledObject: recordOf(httpScaledObjectSpec),
  InterceptorRoute: recordOf(interceptorRouteSpec),
};

/** Tenants can write the annotation, and copy it to another object with a manifest, so it is checked like any input. */
export function readRecord({ kind, metadata }: RouteResource): SpecVersion | undefined {
  const text = metadata.annotations?.[LAST_VALID_SPEC_ANNOTATION];
  if (text === undefined) return undefined;
  try {
    const { uid, generation, spec } = RECORDS[kind].parse(JSON.parse(text));
    return uid === metadata.uid && generation < (metadata.generation ?? 0) ? { generation, spec } : undefined;
  } catch {
    return undefined;
  }
}

/** The annotation's value. Undefined if the spec is too large to record. */
export function formatRecord(
  { metadata: { uid } }: RouteResource,
  { generation, spec }: SpecVersion,
): string | undefined {
  const text = JSON.stringify({ uid, generation, spec });
  return Buffer.byteLength(text) <= MAX_RECORD_BYTES ? text : undefined;
}

/** The object with an earlier spec. Its annotations are the present ones, so that it can still be paused. */
export function withSpec(resource: RouteResource, { generation, spec }: SpecVersion): RouteResource {
  return { ...resource, metadata: { ...resource.metadata, generation }, spec } as RouteResource;
}

/** The spec that the object's owner serves, for those who cannot judge its hosts as the owner does. */
export function routeInForce(resource: RouteResource): RouteObject | undefined {
  const record = readRecord(resource);
  return (record && parseRoute(withSpec(resource, record)).route) ?? parseRoute(resource).route;
}
