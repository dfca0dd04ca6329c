import { hash } from "node:crypto";
import type { HttpRoute } from "../../../../../shared/api/http-route.ts";
import type { Match } from "../../../../../shared/api/match.ts";
import { splitKey, type KubeObject, type StringMap } from "../../../../../shared/api/meta.ts";
import { MEMBERS_ANNOTATION, ROUTES_PREFIX, SPLIT_ANNOTATION } from "../../../../../shared/api/names.ts";
import type { Config } from "../../../../../shared/config/schema.ts";
import { matchesPerRule } from "../../../../../shared/model/http-route-schema.ts";
import { prune, type Schema } from "../../../../../shared/kube/openapi.ts";
import type { AppNeeds } from "./app-needs.ts";
import { toChunks } from "./chunks.ts";
import type { Forwarding } from "./forwarding.ts";
import { childMetadata } from "../metadata.ts";
import { parentRefsOf } from "./parent-refs.ts";
import { rulesFor, usesH2c } from "./rules.ts";

export interface Publication {
  readonly parent: KubeObject;
  /** The name of the first HTTPRoute. */
  readonly name: string;
  readonly matches: readonly Match[];
  readonly forwarding: Forwarding;
  readonly needs: AppNeeds;
  /** The schema of an HTTPRoute's spec in this cluster, if it is known. */
  readonly schema?: Schema | undefined;
}

/**
 * Gives an object's HTTPRoutes in the order in which to write them. All but the first are named after their matches, so
 * they are created and deleted but never edited. The first is written last, so a match that leaves it has a route already.
 */
export function desiredRoutes(
  config: Config,
  { parent, name, matches, forwarding, needs, schema }: Publication,
): HttpRoute[] {
  const { gateway, shard } = config;
  const parentRefs = parentRefsOf(gateway, parent);
  const copies = usesH2c(gateway, forwarding, needs) ? 2 : 1;
  const watchers = [shard.name, ...(forwarding.split?.members.values() ?? [])];
  const extra = {
    labels: {
      ...gateway.routeTemplate.labels,
      ...Object.fromEntries(watchers.map((each) => [ROUTES_PREFIX + each, "true"])),
    },
    annotations: { ...gateway.routeTemplate.annotations, ...splitAnnotations(forwarding) },
  };
  return toChunks(matches, { matchesPerRule: matchesPerRule(schema), copies })
    .map((chunk, i) => ({
      metadata: childMetadata(config, parent, i === 0 ? name : derivedName(parent, chunk), extra),
      // The API server drops a field that its CRD lacks, and every reconcile would write that field again.
      spec: prune(schema, {
        parentRefs,
        hostnames: chunk.hostnames,
        rules: rulesFor(gateway, forwarding, needs, chunk),
      }),
    }))
    .reverse();
}

/** The parent's name with a suffix that depends on its kind, its whole name and `distinction`. */
export function derivedName({ kind, metadata: { name } }: KubeObject, distinction?: object): string {
  const suffix = hash("sha256", JSON.stringify([kind, name, distinction])).slice(0, 10);
  return `${name.slice(0, 240).replace(/[-.]+$/, "")}-${suffix}`;
}

function splitAnnotations({ split }: Forwarding): StringMap {
  if (!split) return {};
  const members = [...split.members].map(([key, shard]) => {
    const { kind, name } = splitKey(key);
    return `${kind}/${name}=${shard}`;
  });
  return { [SPLIT_ANNOTATION]: split.id, [MEMBERS_ANNOTATION]: members.join(",") };
}
