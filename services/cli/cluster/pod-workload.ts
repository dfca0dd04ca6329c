import type { KubeObject, StringMap } from "../../../shared/api/meta.ts";
import type { Service } from "../../../shared/kube/backends.ts";

export interface Container {
  name: string;
  command?: string[];
  args?: string[];
  env?: { name: string; value?: string }[];
  lifecycle?: { preStop?: object };
}

/** A Deployment or a StatefulSet. */
export interface PodWorkload extends KubeObject {
  spec: {
    replicas?: number;
    template: {
      metadata?: { labels?: StringMap };
      spec: { containers: Container[]; initContainers?: Container[] };
    };
  };
}

export function selectsPods(service: Service, { spec }: PodWorkload): boolean {
  const selector = Object.entries(service.spec.selector ?? {});
  return (
    selector.length > 0 && selector.every(([key, value]) => spec.template.metadata?.labels?.[key] === value)
  );
}
