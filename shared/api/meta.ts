/** The parts that all Kubernetes objects share, as plain JSON. */

export type StringMap = Readonly<Record<string, string>>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: StringMap;
  annotations?: StringMap;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

export interface Condition {
  type: string;
  status: "True" | "False" | "Unknown";
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

/** Why something does not work: a condition's reason, and a message that says what to do. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
}

/** A Problem that also has the two parts of its message, for callers that show them apart. */
export interface Diagnosis extends Problem {
  readonly fault: string;
  readonly remedy: string;
}

export function diagnosis(reason: string, fault: string, remedy: string): Diagnosis {
  return { reason, message: `${fault}; ${remedy}`, fault, remedy };
}

/** `Kind/namespace/name`. It names an object in caches, jobs, locks and logs. */
export type Key = string;

export function makeKey(kind: string, namespace: string, name: string): Key {
  return `${kind}/${namespace}/${name}`;
}

export function keyOf({ kind = "", metadata }: KubeObject): Key {
  return makeKey(kind, metadata.namespace ?? "", metadata.name);
}

export function splitKey(key: Key): { kind: string; namespace: string; name: string } {
  const [kind = "", namespace = "", name = ""] = key.split("/");
  return { kind, namespace, name };
}

export function namespaceOf(object: KubeObject): string {
  return object.metadata.namespace ?? "";
}

export function createdAt(object: KubeObject): number {
  return Date.parse(object.metadata.creationTimestamp ?? "") || 0;
}

/** The owner that manages this object, if it has one. */
export function controllerOf(object: KubeObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

/** Leaves out `blockOwnerDeletion`, which would need a grant on the owner's finalizers. */
export function controlledBy(owner: KubeObject): OwnerReference {
  const { apiVersion = "", kind = "", metadata } = owner;
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid ?? "", controller: true };
}
