/** The kinds of workload that most tests use. */
export { DEPLOYMENTS } from "../../shared/api/resources.ts";
export { PODS } from "../../shared/kube/pods.ts";
