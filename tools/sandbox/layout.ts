import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

/** The package's folder, whether this file runs from the sources or from dist/. */
export const ROOT = findRoot(import.meta.dirname);

/** The folder of the sandbox's manifests, values and other configuration. */
export const FILES = join(ROOT, "tools/sandbox");

/** The folder of the programs that the launcher installed, this Node among them. */
export const TOOLS = dirname(process.execPath);

export const SHARDS = ["team-a", "general", "canary"] as const;

export const NODE_NAME = "sandbox";
export const NODE_IP = "10.244.0.1";
export const POD_RANGE = "10.244.0.0/16";
export const SERVICE_RANGE = "10.96.0.0/16";
export const API_SERVER_IP = "10.96.0.1";
export const DNS_IP = "10.96.0.10";
export const GATEWAY_PORT = 80;
export const GATEWAY_API_PORT = 8089;
export const KUBELET_PORT = 10250;
export const PROMETHEUS_PORT = 9090;

/** The machine's own /proc, in which a process finds the pid that it has outside the sandbox. */
export const HOST_PROC = "/run/host-proc";

/** The contents of .sandbox/endpoints.json. */
export interface Endpoints {
  gateway: string;
  prometheus: string;
  redis: string;
  proxies: Record<string, string>;
}

/** What a sandbox starts with, besides its control plane. */
export interface Contents {
  /** Which of SHARDS to install, each with its sample app. */
  shards: readonly string[];
  /** Whether to install the CRDs of Gateway API and KEDA, and the Gateway. */
  crds: boolean;
  /** If false, the sandbox is ready without waiting for its shards. */
  wait?: boolean;
  /** Adds the sample Environment, which the shard `general` takes. */
  preview?: boolean;
  /** Serves the gateway and Prometheus on fixed ports of every interface, as a container has to. */
  publish?: boolean;
  /** A command that makes the namespaces and runs their first process, for a node other than the stand-in. */
  init?: string[];
}

export const EVERYTHING: Contents = { shards: SHARDS, crds: true };

/** Where a sandbox keeps its files. */
export class Layout {
  readonly dir: string;
  readonly kubeconfig: string;
  readonly endpoints: string;
  readonly auditLog: string;
  /** A link to the control socket, which is elsewhere because a socket's path has to be short. */
  readonly control: string;

  /** `folder` is the one in which the sandbox was started. */
  constructor(folder: string) {
    this.dir = join(folder, ".sandbox");
    this.kubeconfig = join(this.dir, "kubeconfig");
    this.endpoints = join(this.dir, "endpoints.json");
    this.auditLog = join(this.dir, "audit.log");
    this.control = join(this.dir, "control.sock");
  }

  bin(name = ""): string {
    return join(this.dir, "bin", name);
  }

  /** Keys, configuration and data of the control plane. */
  state(name = ""): string {
    return join(this.dir, "state", name);
  }

  /** A link at this path names the folder whose dist/ runs for Shardgate's images of that tag. */
  build(tag: string): string {
    return this.state(`build-${tag}`);
  }

  /** With `.log` and `.pid` appended, the files of a control-plane program. */
  program(name: string): string {
    return join(this.dir, "logs", name);
  }

  /** With `.log` and `.pid` appended, the files of a pod. */
  pod(namespace: string, name: string): string {
    return join(this.dir, "pods", namespace, name);
  }
}

function findRoot(folder: string): string {
  return existsSync(join(folder, "package.json")) ? folder : findRoot(dirname(folder));
}
