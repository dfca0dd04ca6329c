import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { afterAll, beforeAll } from "@jest/globals";
import { run } from "../../../tools/sandbox/shell.ts";
import { type Sandbox, unique, usePrivateSandbox, waitFor } from "../../support/index.ts";
import { RUN_FOLDER } from "../../support/run-folder.ts";
import { buildImages } from "./images.ts";

/** A sandbox for this file alone, whose pods run under a kubelet and containerd, behind kube-proxy. With the path of kube-router, it enforces NetworkPolicies. */
export function useRealNode(kubeRouter = ""): Sandbox {
  const CGROUP = unique("shardgate");
  /** Names a folder that keeps the images from one run to the next. */
  const kept = process.env.SHARDGATE_IMAGES;
  const images = kept ? resolve(kept) : join(RUN_FOLDER, unique("images"));

  beforeAll(async () => {
    if (process.getuid?.() !== 0) throw new Error("a real node needs root");
    await run("sh", ["-c", "which containerd runc iptables buildah"]).catch(() => {
      throw new Error(
        "install the packages containerd, runc, containernetworking-plugins, iptables and buildah",
      );
    });
    if (!existsSync(join(images, "echo.tar"))) await buildImages(images);
  }, 900_000);

  const here = import.meta.dirname;
  const sb = usePrivateSandbox({
    init: [join(here, "enter.sh"), CGROUP, process.execPath, join(here, "node.ts"), images, kubeRouter],
  });

  afterAll(async () => {
    await waitFor(() =>
      run("find", ["/sys/fs/cgroup", "-depth", "-type", "d", "-path", `*/${CGROUP}*`, "-delete"]),
    );
    if (!kept) await run("rm", ["-rf", images]);
  });

  return sb;
}
