import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { V1Container, V1Pod } from "@kubernetes/client-node";
import { HOST_PROC, ROOT, TOOLS, type Layout } from "../layout.ts";
import { NSSWITCH, resolvConf, type PodLink } from "../network.ts";
import type { Volumes } from "./volumes.ts";

const OWN_FOLDERS = new Set(["dev", "etc", "proc", "run", "sys", "var"]);
const SHARED_ETC = ["alternatives", "group", "ld.so.cache", "localtime", "passwd", "ssl"];

export interface PodContext {
  layout: Layout;
  pod: V1Pod;
  /** The pod's own folder. */
  folder: string;
  volumes: Volumes;
}

/**
 * Returns the command that runs a program in the pod's network and root folder. That root shows the machine's folders,
 * but has an /etc, /run and /var of its own, where volumes can be mounted without touching the machine.
 */
export function enterPod({ layout, pod, folder, volumes }: PodContext, link: PodLink): string[] {
  const { name = "", namespace = "" } = pod.metadata ?? {};
  const container = pod.spec!.containers[0]!;
  const etc = {
    hosts: `127.0.0.1 localhost\n${link.ip} ${name}\n`,
    "resolv.conf": resolvConf(namespace),
    "nsswitch.conf": NSSWITCH,
  };
  mkdirSync(join(folder, "etc"), { recursive: true });
  for (const [file, content] of Object.entries(etc)) writeFileSync(join(folder, "etc", file), content);

  const shared = [
    ...readdirSync("/").flatMap((entry) => (OWN_FOLDERS.has(entry) ? [] : [`/${entry}`])),
    ...SHARED_ETC.map((entry) => `/etc/${entry}`),
    ...[ROOT, dirname(TOOLS), layout.dir].filter((path) => OWN_FOLDERS.has(path.split("/")[1]!)),
  ];
  return [
    ["nsenter", `--net=${link.namespace}`, "bwrap", "--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE"],
    ["--unshare-uts", "--hostname", name.slice(0, 63)],
    ["--bind", join(folder, "etc"), "/etc"],
    ...shared.map((path) => ["--bind-try", path, path]),
    ["--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc", "--bind", HOST_PROC, HOST_PROC],
    ...(container.volumeMounts ?? []).map(({ name: volume, mountPath, subPath = "", readOnly }) => [
      readOnly ? "--ro-bind" : "--bind",
      join(volumes.pathOf(volume), subPath),
      mountPath,
    ]),
    ["--chdir", container.workingDir ?? "/"],
  ].flat();
}

/** Refuses a mount whose mount point would have to be created in one of the machine's own folders. */
export function checkMounts({ volumeMounts = [] }: V1Container): void {
  for (const { mountPath } of volumeMounts) {
    const top = mountPath.split("/")[1] ?? "";
    if (!OWN_FOLDERS.has(top) && existsSync(`/${top}`) && !existsSync(mountPath)) {
      throw new Error(
        `the sandbox cannot mount at ${mountPath}; use a path under /etc, /run, /var or a new top folder`,
      );
    }
  }
}

/** The variables that an image would set. */
export function imageEnvironment(): Record<string, string> {
  return { PATH: process.env.PATH ?? "", HOME: "/var" };
}
