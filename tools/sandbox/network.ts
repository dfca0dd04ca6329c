import { existsSync, lstatSync, mkdirSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { DNS_IP, HOST_PROC, NODE_IP, SERVICE_RANGE, type Layout } from "./layout.ts";
import { run } from "./shell.ts";

export const BRIDGE = "pods";
const ADDRESSES = 0xfffd;

export const NSSWITCH = "passwd: files\ngroup: files\nhosts: files dns\n";

export function resolvConf(namespace: string): string {
  const search = `${namespace}.svc.cluster.local svc.cluster.local cluster.local`;
  return `nameserver ${DNS_IP}\nsearch ${search}\noptions ndots:5\n`;
}

/** Sets up the sandbox's new mount and network namespaces. No route leads out of them. */
export async function isolate(layout: Layout): Promise<void> {
  await run("mount", ["-t", "tmpfs", "tmpfs", "/run"]);
  mkdirSync(HOST_PROC);
  await run("mount", ["--rbind", "/proc", HOST_PROC]);
  await run("mount", ["-t", "proc", "proc", "/proc"]);
  await replaceFile("/etc/resolv.conf", layout.state("resolv.conf"), resolvConf("default"));
  await replaceFile("/etc/nsswitch.conf", layout.state("nsswitch.conf"), NSSWITCH);
  await ip([
    "link set lo up",
    `route add local ${SERVICE_RANGE} dev lo`,
    // The bridge gets a fixed MAC address. Otherwise it borrows a pod's, which changes as pods come and go.
    `link add ${BRIDGE} address 02:00:00:00:00:01 type bridge`,
    `addr add ${NODE_IP}/16 dev ${BRIDGE}`,
    `link set ${BRIDGE} up`,
  ]);
}

async function replaceFile(path: string, substitute: string, content: string): Promise<void> {
  if (existsSync(path)) {
    writeFileSync(substitute, content);
    await run("mount", ["--bind", substitute, path]);
  } else if (lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink()) {
    // systemd-resolved links the file into /run, which is now ours and empty.
    const target = resolve(dirname(path), readlinkSync(path));
    if (!/^(\/var)?\/run\//.test(target)) return;
    mkdirSync(dirname(target), { recursive: true });
    writeFileSync(target, content);
  }
}

export interface PodLink {
  ip: string;
  /** The file that names the pod's network namespace. */
  namespace: string;
  remove(): Promise<void>;
}

const takenAddresses = new Set<number>();
let lastAddress = 0;

/** Gives a pod a network namespace on the bridge, so that it has all ports to itself. */
export async function attachPod(): Promise<PodLink> {
  // Addresses are reused as late as possible, since stale endpoints may still name them.
  do lastAddress = (lastAddress % ADDRESSES) + 1;
  while (takenAddresses.has(lastAddress));
  const index = lastAddress;
  takenAddresses.add(index);

  const name = `pod${index}`;
  const address = `10.244.${(index + 1) >> 8}.${(index + 1) & 0xff}`;
  await ip([
    `netns add ${name}`,
    `link add ${name} type veth peer name eth0 netns ${name}`,
    `link set ${name} master ${BRIDGE} up`,
  ]);
  const links = ["link set lo up", `addr add ${address}/16 dev eth0`, "link set eth0 up"];
  await ip([...links, `route add default via ${NODE_IP}`], ["-netns", name]);
  const remove = async (): Promise<void> => {
    await ip([`link del ${name}`, `netns del ${name}`]);
    takenAddresses.delete(index);
  };
  return { ip: address, namespace: `/run/netns/${name}`, remove };
}

export async function ip(commands: string[], options: string[] = []): Promise<void> {
  await run("ip", [...options, "-batch", "-"], `${commands.join("\n")}\n`);
}
