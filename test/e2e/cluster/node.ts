// The first process of a sandbox whose pods run in containerd, under a real kubelet. Its arguments are a folder of images
// and, to enforce NetworkPolicies, the path of kube-router.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { serve } from "../../../tools/sandbox/boot.ts";
import {
  API_SERVER_IP,
  DNS_IP,
  NODE_IP,
  NODE_NAME,
  POD_RANGE,
  SERVICE_RANGE,
  type Layout,
} from "../../../tools/sandbox/layout.ts";
import { BRIDGE, ip } from "../../../tools/sandbox/network.ts";
import { Daemon } from "../../../tools/sandbox/program.ts";
import { run, waitFor } from "../../../tools/sandbox/shell.ts";
import { PAUSE_IMAGE, PUSHED_AS } from "./images.ts";

const [images = "", kubeRouter] = process.argv.slice(2);

function configure(layout: Layout): Record<string, string[]> {
  const file = (name: string, content: string | object): string => {
    writeFileSync(layout.state(name), typeof content === "string" ? content : JSON.stringify(content));
    return layout.state(name);
  };
  const kubeconfig = `--kubeconfig=${layout.state("kubeconfig")}`;
  const oomScoreAdj = Number(readFileSync("/proc/self/oom_score_adj", "utf8"));
  const maxOpenFiles = Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1]);

  mkdirSync(layout.state("cni"));
  const ipam = {
    type: "host-local",
    subnet: POD_RANGE,
    gateway: NODE_IP,
    routes: [{ dst: "0.0.0.0/0", gw: NODE_IP }],
  };
  file("cni/pods.conflist", {
    cniVersion: "1.0.0",
    name: "pods",
    plugins: [{ type: "bridge", bridge: BRIDGE, hairpinMode: true, ipam }],
  });

  const containerd = `
    version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${PAUSE_IMAGE}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "${existsSync("/usr/lib/cni") ? "/usr/lib/cni" : "/opt/cni/bin"}"
    conf_dir = ${JSON.stringify(layout.state("cni"))}`;
  const kubelet = {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
    authorization: { mode: "AlwaysAllow" },
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    clusterDNS: [DNS_IP],
    clusterDomain: "cluster.local",
    resolvConf: "",
    cgroupDriver: "cgroupfs",
    failCgroupV1: false,
    failSwapOn: false,
    enforceNodeAllocatable: [],
    evictionHard: { "nodefs.available": "0%" },
    imageGCHighThresholdPercent: 100,
    protectKernelDefaults: true,
    volumePluginDir: layout.state("volume-plugins"),
    oomScoreAdj,
    maxOpenFiles,
  };
  return {
    containerd: [`--config=${file("containerd.toml", containerd)}`],
    "kube-scheduler": [kubeconfig, "--secure-port=0", "--leader-elect=false"],
    "kube-proxy": [
      kubeconfig,
      `--hostname-override=${NODE_NAME}`,
      `--cluster-cidr=${POD_RANGE}`,
      `--oom-score-adj=${oomScoreAdj}`,
      "--conntrack-max-per-core=0",
      "--conntrack-tcp-timeout-established=0",
      "--conntrack-tcp-timeout-close-wait=0",
    ],
    "kube-router": [
      kubeconfig,
      `--hostname-override=${NODE_NAME}`,
      `--service-cluster-ip-range=${SERVICE_RANGE}`,
      "--run-firewall",
      "--run-router=false",
      "--run-service-proxy=false",
      "--enable-cni=false",
    ],
    kubelet: [
      kubeconfig,
      `--config=${file("kubelet.json", kubelet)}`,
      `--hostname-override=${NODE_NAME}`,
      `--node-ip=${NODE_IP}`,
    ],
  };
}

let start: (name: string, binary?: string) => Daemon;

serve({
  async prepare(layout) {
    await run(join(import.meta.dirname, "mounts.sh"), [layout.state()]);
    await ip([
      `route del local ${SERVICE_RANGE} dev lo`,
      `route add ${SERVICE_RANGE} dev ${BRIDGE}`,
      ...[API_SERVER_IP, DNS_IP].map((address) => `addr add ${address}/32 dev lo`),
    ]);

    const programs = configure(layout);
    start = (name, binary = name) =>
      new Daemon({ files: layout.program(name), command: [binary, ...programs[name]!] });
    start("containerd");
    await waitFor("containerd", () => run("ctr", ["version"]));
    for (const archive of readdirSync(images).filter((name) => name.endsWith(".tar"))) {
      await run("ctr", ["--namespace=k8s.io", "images", "import", join(images, archive)]);
    }
    for (const names of Object.entries(PUSHED_AS))
      await run("ctr", ["--namespace=k8s.io", "images", "tag", ...names]);
  },

  async run(api) {
    // The API server listens on its Service's address itself, so kube-proxy has to leave that one alone.
    const ignored = { metadata: { labels: { "service.kubernetes.io/service-proxy-name": "none" } } };
    await api.request(
      "PATCH",
      "/api/v1/namespaces/default/services/kubernetes",
      ignored,
      "application/merge-patch+json",
    );

    for (const name of ["kube-scheduler", "kubelet", "kube-proxy"]) start(name);

    // The node lifecycle controller, which would lift this taint, does not run.
    await waitFor("the node", () => run("kubectl", ["wait", "--for=condition=Ready", `node/${NODE_NAME}`]));
    await run("kubectl", ["taint", "node", NODE_NAME, "node.kubernetes.io/not-ready-"]);
    if (kubeRouter) start("kube-router", kubeRouter);
  },
});
