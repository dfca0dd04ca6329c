import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { CONFIG_MAPS } from "../../../../shared/api/resources.ts";
import type { Store } from "../../../../shared/kube/store.ts";
import { type ConfigMap, RESPONSE_BODY_LABEL } from "../../../../shared/kube/config-maps.ts";
import type { Route } from "../../control/route.ts";
import { secondsToRetry } from "../../http/refusals.ts";
import { type LocalReply, localReply } from "../../http/responses.ts";
import { contentOf } from "../static-response.ts";
import { WAITING_PAGE_FIELD } from "./navigation.ts";
import { asleepProgress, wakingProgress } from "./progress.ts";
import { MAX_PLACEHOLDERS, Template } from "./template.ts";

/** How long a browser's request is held first. An app that wakes faster is never preceded by the page. */
export const PAGE_DELAY_MS = 1000;

/** Without JavaScript the whole page reloads, and a screen reader starts again. This lets it read the status first. */
const RELOAD_SECONDS = 5;
/** A command can end a sleep early, so the page does not just wait for the waking time. */
const ASLEEP_RELOAD_SECONDS = 60;
const PAGE_KEY = "index.html";

const BUILT_IN_PAGE = readFileSync(new URL("page.html", import.meta.url));
const BUILT_IN = Template.parse(BUILT_IN_PAGE)!;
const POLICY = [
  "default-src 'none'",
  `script-src ${hashOf("script")}`,
  `style-src ${hashOf("style")}`,
  "img-src data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");

export interface PageReply extends LocalReply {
  /** Why the built-in page stands in for the team's own. */
  readonly problem: string | undefined;
}

/** Renders a route's waiting page. `asleepUntil` is the end of a forced sleep, if one is in force. */
export function waitingPageReply(
  route: Route,
  asleepUntil: number | undefined,
  configMaps: Store<ConfigMap>,
): PageReply {
  const isAsleep = asleepUntil !== undefined;
  const progress = isAsleep ? asleepProgress(route, asleepUntil) : wakingProgress(route);
  const retryAfter = isAsleep ? secondsToRetry(asleepUntil, Date.now()) : RELOAD_SECONDS;
  const reloadAfter = Math.min(retryAfter, ASLEEP_RELOAD_SECONDS);
  const { namespace, waitingPage } = route.object;
  const own = waitingPage?.configMap && ownTemplate(namespace, waitingPage.configMap, configMaps);
  const template = own instanceof Template ? own : BUILT_IN;
  const fields = Object.entries({
    "Content-Type": "text/html; charset=utf-8",
    "Cache-Control": "no-store",
    "Retry-After": String(retryAfter),
    "X-Content-Type-Options": "nosniff",
    [WAITING_PAGE_FIELD]: progress.state,
    // A team's page needs nothing of its own to reload, and may load what it likes.
    ...(template === BUILT_IN ? { "Content-Security-Policy": POLICY } : { Refresh: String(reloadAfter) }),
  }).flat();
  const problem = typeof own === "string" ? own : undefined;
  return { ...localReply(503, fields, template.render(progress, reloadAfter)), problem };
}

const parsed = new WeakMap<Buffer, Template | undefined>();

/** Returns what is wrong, if the ConfigMap has no usable page. */
function ownTemplate(namespace: string, name: string, configMaps: Store<ConfigMap>): Template | string {
  const configMap = configMaps.find(CONFIG_MAPS, namespace, name);
  if (configMap === undefined)
    return `there is no ConfigMap ${name} with the label ${RESPONSE_BODY_LABEL}=true`;
  const page = contentOf(configMap, PAGE_KEY);
  if (!page?.length) return `ConfigMap ${name} has no page under the key ${PAGE_KEY}`;
  if (!parsed.has(page)) parsed.set(page, Template.parse(page));
  return parsed.get(page) ?? `the page in ConfigMap ${name} has more than ${MAX_PLACEHOLDERS} placeholders`;
}

/** The Content-Security-Policy source that admits the built-in page's one element with this tag. */
function hashOf(tag: string): string {
  const [, content = ""] = new RegExp(`<${tag}>(.*)</${tag}>`, "s").exec(BUILT_IN_PAGE.toString()) ?? [];
  // A browser turns CRLF into LF before it hashes, and a checkout may have either.
  return `'sha256-${createHash("sha256").update(content.replaceAll("\r\n", "\n")).digest("base64")}'`;
}
