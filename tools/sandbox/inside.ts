// The first process in the sandbox's namespaces. When it ends, the kernel ends all the others.
import { serve } from "./boot.ts";
import { Kubelet } from "./kubelet/kubelet.ts";
import { serveLogs } from "./kubelet/logs.ts";
import { ServiceProxy } from "./services.ts";

let kubelet: Kubelet | undefined;

serve({
  async run(api, layout, signal) {
    kubelet = new Kubelet(api, layout);
    serveLogs(layout);
    await Promise.all([kubelet.run(signal), new ServiceProxy().run(api, signal)]);
  },
  find: (namespace, pod) => kubelet?.find(namespace, pod),
});
