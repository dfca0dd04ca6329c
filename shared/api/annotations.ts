/** Finds the annotations of a route object that look like settings, but have no effect. */
import leven from "leven";
import { COMMAND_ANNOTATIONS } from "./command.ts";
import { frontOf } from "./front.ts";
import type { Problem } from "./meta.ts";
import {
  ACTIVITY_ANNOTATION,
  ALLOW_DIRECT_ROUTES,
  FRONT_SERVICE_ANNOTATION,
  PARENT_REFS_ANNOTATION,
  SKIP_ROUTE_ANNOTATION,
  SPLIT_READY_ANNOTATION,
} from "./names.ts";
import { parseRequestAnnotations } from "./parse-route.ts";
import { type RouteResource, serviceNameOf } from "./route-resource.ts";
import {
  FORCE_ACTIVATION_ANNOTATION,
  MAX_CONCURRENCY_ANNOTATION,
  ORPHAN_ANNOTATION,
  PAUSED_ANNOTATION,
  PAUSED_REPLICAS_ANNOTATION,
  PAUSED_SCALE_IN_ANNOTATION,
  PAUSED_SCALE_OUT_ANNOTATION,
  SKIP_ANNOTATION,
  SPEC_FIELDS,
  WAKE_REPLICAS_ANNOTATION,
} from "./scaling.ts";
import { annotationField, Faults, quote } from "./spec-error.ts";
import { USE_ANNOTATIONS } from "./use-rules.ts";
import { WAITING_PAGE_ANNOTATION } from "./waiting-page.ts";

/** A wrong value of one of these has always counted as false, and is no fault of the spec. */
const LENIENT_FLAGS = [SKIP_ROUTE_ANNOTATION, SKIP_ANNOTATION, ORPHAN_ANNOTATION];
const SETTINGS = [
  ...Object.keys(SPEC_FIELDS),
  ...LENIENT_FLAGS,
  ...Object.values(COMMAND_ANNOTATIONS),
  ...Object.values(USE_ANNOTATIONS),
  WAITING_PAGE_ANNOTATION,
  PARENT_REFS_ANNOTATION,
  ALLOW_DIRECT_ROUTES,
  FRONT_SERVICE_ANNOTATION,
  ACTIVITY_ANNOTATION,
  PAUSED_ANNOTATION,
  PAUSED_REPLICAS_ANNOTATION,
  PAUSED_SCALE_IN_ANNOTATION,
  PAUSED_SCALE_OUT_ANNOTATION,
  FORCE_ACTIVATION_ANNOTATION,
  MAX_CONCURRENCY_ANNOTATION,
  WAKE_REPLICAS_ANNOTATION,
];
/** An annotation with another prefix is someone else's, unless this few edits turn it into a setting. */
const MAX_TYPOS = 3;

/** Reports the first such annotation. `selectorKeys` are those that shards select objects by, which may have any name. */
export function findIgnoredAnnotation(
  resource: RouteResource,
  selectorKeys: readonly string[],
): Problem | undefined {
  const {
    kind,
    metadata: { annotations = {} },
  } = resource;
  for (const [name, value] of Object.entries(annotations)) {
    if (name === SPLIT_READY_ANNOTATION || selectorKeys.includes(name)) continue;
    if (name === ACTIVITY_ANNOTATION && frontOf(resource).service !== serviceNameOf(resource)) {
      const message = `${annotationField(name)}: has no effect unless ${FRONT_SERVICE_ANNOTATION} names the app's own Service; set that, or remove this`;
      return { reason: "AnnotationIgnored", message };
    }
    if (
      name === MAX_CONCURRENCY_ANNOTATION &&
      frontOf(resource).service === serviceNameOf(resource) &&
      Number(value) > 0
    ) {
      const message = `${annotationField(name)}: is not kept while ${FRONT_SERVICE_ANNOTATION} names the app's own Service, because requests then go straight to its pods; name a Service without a selector, or remove this`;
      return { reason: "AnnotationIgnored", message };
    }
    const fault = SETTINGS.includes(name) ? faultOfSetting(kind, name, value) : faultOfUnknown(kind, name);
    if (fault) return { reason: "AnnotationIgnored", message: `${annotationField(name)}: ${fault}` };
  }
  const faults = new Faults();
  parseRequestAnnotations(resource, faults);
  return faults.first && { ...faults.first, reason: "AnnotationIgnored" };
}

function faultOfSetting(kind: RouteResource["kind"], name: string, value: string): string | undefined {
  const field = specFieldFor(kind, name);
  if (field) return `has no effect on an HTTPScaledObject; remove it, and set ${field}`;
  const isBadFlag = LENIENT_FLAGS.includes(name) && !/^(true|false|)$/i.test(value.trim());
  return isBadFlag ? `${quote(value)} counts as false; write "true" or "false"` : undefined;
}

function faultOfUnknown(kind: RouteResource["kind"], name: string): string | undefined {
  const isOurs = name.startsWith("shardgate.dev/");
  const lowerCase = name.toLowerCase();
  const candidates = isOurs
    ? SETTINGS
    : SETTINGS.filter(({ length }) => Math.abs(length - name.length) <= MAX_TYPOS);
  // `shardgate.dev/paused` is nearest to KEDA's `paused`, so under our prefix only the last parts are compared.
  const comparable = (text: string): string => (isOurs ? text.slice(text.indexOf("/")) : text);
  const [nearest] = candidates
    .map((setting) => ({ setting, edits: leven(comparable(lowerCase), comparable(setting)) }))
    .sort((a, b) => a.edits - b.edits);
  if (!nearest || (!isOurs && nearest.edits > MAX_TYPOS)) return undefined;
  const field = specFieldFor(kind, nearest.setting);
  const instead = field ? `, for which an HTTPScaledObject has ${field}` : "";
  return `is not known and has no effect; remove or correct it. The nearest valid annotation is ${nearest.setting}${instead}`;
}

function specFieldFor(kind: RouteResource["kind"], name: string): string | undefined {
  return kind === "HTTPScaledObject" ? SPEC_FIELDS[name] : undefined;
}
