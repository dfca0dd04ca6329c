/** The CustomResourceDefinitions, from the schemas that the code's types come from. */
import { z } from "zod";
import {
  HTTP_SCALED_OBJECTS,
  INTERCEPTOR_ROUTES,
  qualifiedName,
  SHARDS,
  TRAFFIC_SPLITS,
  type Resource,
} from "../../shared/api/resources.ts";
import { httpScaledObjectSpec, interceptorRouteSpec } from "../../shared/api/route-resource.ts";
import { shardSpec, shardStatus } from "../../shared/api/shard.ts";
import { conditionsSchema as conditions } from "../../shared/api/status-schema.ts";
import { trafficSplitSpec, trafficSplitStatus } from "../../shared/api/traffic-split.ts";

interface Column {
  name: string;
  type: string;
  jsonPath: string;
  priority?: number;
}

interface Definition {
  resource: Resource;
  description: string;
  shortNames?: string[];
  spec: z.ZodType;
  status: z.ZodType;
  columns: Column[];
}

const column = (name: string, jsonPath: string, type = "string"): Column => ({ name, type, jsonPath });
const wide = (narrow: Column): Column => ({ ...narrow, priority: 1 });
const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

const OWNER = column("Shard", String.raw`.metadata.labels.shardgate\.dev/owner`);
const READY = [
  column("Ready", ready("status")),
  column("Reason", ready("reason")),
  wide(column("Message", ready("message"))),
];

const DEFINITIONS: readonly Definition[] = [
  {
    resource: HTTP_SCALED_OBJECTS,
    description: "Routes HTTP requests to a workload and scales it, to zero and back, by those requests.",
    shortNames: ["httpso"],
    spec: httpScaledObjectSpec,
    status: z.object({
      conditions,
      targetService: z.string().optional(),
      targetWorkload: z.string().optional(),
    }),
    columns: [
      OWNER,
      column("Hosts", ".spec.hosts"),
      column("Service", ".status.targetService"),
      wide(column("Workload", ".status.targetWorkload")),
      wide(column("Min", ".spec.replicas.min", "integer")),
      wide(column("Max", ".spec.replicas.max", "integer")),
      ...READY,
    ],
  },
  {
    resource: INTERCEPTOR_ROUTES,
    description:
      "Routes HTTP requests to a Service, holds them while it has no pods, and counts them for scaling.",
    spec: interceptorRouteSpec,
    status: z.object({ conditions }),
    columns: [
      OWNER,
      column("Hosts", ".spec.rules[0].hosts"),
      column("Service", ".spec.target.service"),
      ...READY,
    ],
  },
  {
    resource: TRAFFIC_SPLITS,
    description: "Shares one route object's traffic among several, by weight, and mirrors it to others.",
    spec: trafficSplitSpec,
    status: trafficSplitStatus,
    columns: [column("Traffic", ".status.summary"), ...READY],
  },
  {
    resource: SHARDS,
    description:
      "One installation of Shardgate. Written by its Helm release; who may write one can take any object.",
    spec: shardSpec,
    status: shardStatus,
    columns: [
      column("Selector", ".status.selector"),
      column("Priority", ".spec.priority", "integer"),
      column("Pool", ".spec.pool"),
      column("Owned", ".status.owned", "integer"),
      column("Health", ".status.health"),
      column("Dead-Peers", ".status.deadPeers"),
      wide(column("Departing", ".status.departing", "integer")),
    ],
  },
];

/** By file name. */
export function crds(): Map<string, object> {
  return new Map(
    DEFINITIONS.map((definition) => [`${qualifiedName(definition.resource)}.yaml`, crd(definition)]),
  );
}

function crd({ resource, description, shortNames, spec, status, columns }: Definition): object {
  const { kind, plural } = resource;
  const [group, version] = resource.apiVersion.split("/");
  const properties = {
    apiVersion: { type: "string" },
    kind: { type: "string" },
    metadata: { type: "object" },
    spec: openApi(spec),
    status: openApi(status),
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: qualifiedName(resource) },
    spec: {
      group,
      scope: "Namespaced",
      names: {
        kind,
        listKind: `${kind}List`,
        plural,
        singular: kind.toLowerCase(),
        shortNames,
        categories: ["shardgate"],
      },
      versions: [
        {
          name: version,
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [...columns, column("Age", ".metadata.creationTimestamp", "date")],
          schema: { openAPIV3Schema: { type: "object", description, required: ["spec"], properties } },
        },
      ],
    },
  };
}

function openApi(schema: z.ZodType): object {
  const converted = z.toJSONSchema(schema, {
    target: "openapi-3.0",
    io: "input",
    unrepresentable: "any",
    override: ({ jsonSchema }) => {
      if (jsonSchema.type !== "integer") return;
      const { minimum = 0, maximum = 0 } = jsonSchema;
      jsonSchema.format = maximum >= 2 ** 31 ? "int64" : "int32";
      if (minimum <= -(2 ** 31)) delete jsonSchema.minimum;
      if (maximum >= 2 ** 31 - 1) delete jsonSchema.maximum;
    },
  });
  return JSON.parse(JSON.stringify(converted)) as object;
}
