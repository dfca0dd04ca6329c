/**
 * Finds fields that were added inside one of a child's lists, such as a `method` in a match. The controller owns each list
 * whole, so they must go, unless the API server fills them in and would only put them back.
 */
import { isMap, type JsonMap } from "../../shared/api/json.ts";

/** The Gateway API's defaults for fields that the controller or a route template may leave out, by the field that has them. */
const DEFAULTS = new Map<string, JsonMap>([
  ["parentRefs", { group: "gateway.networking.k8s.io", kind: "Gateway" }],
  ["backendRef", { group: "", kind: "Service" }],
  ["fraction", { denominator: 100 }],
  ["requestRedirect", { statusCode: 302 }],
  ["cors", { maxAge: 5 }],
]);

/** `live` must have all that `wanted` has. */
export function hasAddedFields(live: unknown, wanted: unknown, field = "", inList = false): boolean {
  if (Array.isArray(live) && Array.isArray(wanted))
    return live.some((item, i) => hasAddedFields(item, wanted[i], field, true));
  if (!isMap(live) || !isMap(wanted)) return false;
  return Object.entries(live).some(([key, value]) => {
    const own = Object.hasOwn(wanted, key) ? wanted[key] : undefined;
    if (own !== undefined) return hasAddedFields(value, own, key, inList);
    return inList && !isEmpty(value) && value !== DEFAULTS.get(field)?.[key];
  });
}

function isEmpty(value: unknown): boolean {
  return value === null || (typeof value === "object" && Object.keys(value).length === 0);
}
