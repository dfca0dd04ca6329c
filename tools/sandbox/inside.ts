// The first process in the sandbox's namespaces. When it ends, the kernel ends all the others.
import { serve } from "./boot.ts";
import { findPod, runKubelet } from "./kubelet/kubelet.ts";
import { serveLogs } from "./kubelet/logs.ts";
import { runServiceProxy } from "./service-proxy.ts";

serve({
  async run(api, layout, signal) {
    serveLogs(layout);
    await Promise.all([runKubelet(api, layout, signal), runServiceProxy(api, signal)]);
  },
  findPod,
});
