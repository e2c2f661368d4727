import { z } from "zod";
import { isMapping } from "../records.ts";
import {
  count,
  flag,
  mappingOr,
  named,
  oneOrMany,
  orEmpty,
  pairs,
  section,
  text,
  textOrNumber,
  texts,
} from "./fields.ts";
import { withShortForm } from "./fields.ts";
import { Service } from "./service.ts";

const resourceKeys = { name: text, external: mappingOr(section({ name: text }), flag), labels: pairs };
const driverKeys = { driver: text, driver_opts: pairs };
const contentKeys = { file: text, environment: text, template_driver: text };

type Resource = { name?: string; external?: boolean | { name?: string } };

/** `external: { name }` is the old way to write `external: true` and `name`. */
const resources = <Value extends Resource>(
  schema: z.ZodType<Value>,
): z.ZodType<Record<string, Omit<Value, "external"> & { external?: boolean }>> =>
  named(
    orEmpty(schema).transform(({ external, ...resource }) => ({
      ...resource,
      ...(isMapping(external) ? { external: true, ...external } : external !== undefined && { external }),
    })),
  );

const Network = section({
  ...resourceKeys,
  ...driverKeys,
  attachable: flag,
  enable_ipv4: flag,
  enable_ipv6: flag,
  internal: flag,
  ipam: section({
    driver: text,
    config: z.array(section({ subnet: text, ip_range: text, gateway: text, aux_addresses: pairs })),
    options: pairs,
  }),
});

const Include = section(
  { path: oneOrMany(text), env_file: oneOrMany(text), project_directory: text },
  { required: ["path"] },
);
export type Include = z.output<typeof Include>;

/** One Compose file, with every short syntax rewritten to the long one. */
export const ComposeFile = section({
  version: textOrNumber,
  name: textOrNumber,
  include: z.array(withShortForm(Include, (path) => ({ path }))),
  services: named(orEmpty(Service)),
  networks: orEmpty(resources(Network)),
  volumes: orEmpty(resources(section({ ...resourceKeys, ...driverKeys }))),
  secrets: orEmpty(resources(section({ ...resourceKeys, ...driverKeys, ...contentKeys }))),
  configs: orEmpty(resources(section({ ...resourceKeys, ...contentKeys, content: text }))),
  models: named(
    section({ name: text, model: text, context_size: count, runtime_flags: texts }, { required: ["model"] }),
  ),
});
export type ComposeFile = Omit<z.output<typeof ComposeFile>, "services"> & { services?: Record<string, Service> };

export const resourceKinds = ["networks", "volumes", "secrets", "configs"] as const;
export type ResourceKind = (typeof resourceKinds)[number];
export type Definition<Kind extends ResourceKind> = NonNullable<ComposeFile[Kind]>[string];

/** All files merged, with defaults filled in: what `baton config` prints. */
export type Model = Omit<ComposeFile, "version" | "include"> & { name: string; services: Record<string, Service> };
