import { createRequire } from "node:module";
import { extname } from "node:path";
import { CONFIG_MAPS } from "../../../shared/api/resources.ts";
import type { StaticResponse } from "../../../shared/api/route-object.ts";
import type { Store } from "../../../shared/kube/store.ts";
import { decodeSegment } from "../../../shared/model/location.ts";
import { type ConfigMap, RESPONSE_BODY_LABEL } from "../../../shared/kube/config-maps.ts";
import { fieldValue, sortFields, toFieldValue, withoutFields } from "../http/fields.ts";
import { type LocalReply, localReply } from "../http/responses.ts";

const RESERVED_FIELDS = new Set(["content-length", "date", "te"]);
const LOOKS_LIKE_HTML =
  /^\s*<(!doctype html|!--|html|head|body|title|script|style|h1|div|table|p|a|b|br)[\s>]/i;

/** Renders a placeholder or a static route's response for `path`, or returns what is wrong with the spec. */
export function renderStatic(
  { statusCode, headers, body: inline = "", bodyFromConfigMap: source }: StaticResponse,
  path: string,
  namespace: string,
  configMaps: Store<ConfigMap>,
): LocalReply | { readonly problem: string } {
  let body: Buffer = Buffer.from(inline);
  let type: string | false = false;
  if (source !== undefined) {
    const configMap = configMaps.find(CONFIG_MAPS, namespace, source.name);
    if (configMap === undefined) {
      return { problem: `there is no ConfigMap ${source.name} with the label ${RESPONSE_BODY_LABEL}=true` };
    }
    const key = source.key || decodeSegment(path.slice(1)) || "index.html";
    const content = contentOf(configMap, key);
    // Only a key that the spec names must exist. One taken from the path often does not, as for /favicon.ico.
    if (content === undefined && source.key) return { problem: `ConfigMap ${source.name} has no key ${key}` };
    if (content !== undefined) [body, type] = [content, contentType(extname(key))];
  }

  const spelled = Object.entries(headers).flatMap(([name, value]) => [name, toFieldValue(value.trim())]);
  const fields = withoutFields(sortFields(spelled).endToEnd, RESERVED_FIELDS);
  if (body.length > 0 && fieldValue(fields, "content-type") === undefined) {
    const html = LOOKS_LIKE_HTML.test(body.toString("latin1", 0, 512));
    fields.push("Content-Type", type || `text/${html ? "html" : "plain"}; charset=utf-8`);
  }
  return localReply(statusCode, fields, [body]);
}

/** Each ConfigMap is decoded once, because a page can be a megabyte and many clients may be receiving it. */
const decoded = new WeakMap<ConfigMap, Map<string, Buffer>>();

export function contentOf(configMap: ConfigMap, key: string): Buffer | undefined {
  let contents = decoded.get(configMap);
  if (contents === undefined) {
    const { data = {}, binaryData = {} } = configMap;
    contents = new Map();
    for (const [name, text] of Object.entries(data)) contents.set(name, Buffer.from(text));
    for (const [name, text] of Object.entries(binaryData)) contents.set(name, Buffer.from(text, "base64"));
    decoded.set(configMap, contents);
  }
  return contents.get(key);
}

type MimeTypes = typeof import("mime-types");
let mimeTypes: MimeTypes | undefined;

/** The table of types is large and few shards serve files, so it is loaded on first use. */
function contentType(extension: string): string | false {
  mimeTypes ??= createRequire(import.meta.url)("mime-types") as MimeTypes;
  return mimeTypes.contentType(extension);
}
