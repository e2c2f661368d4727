import type { HttpRoute, Ingress } from "@baton/core";
import { z } from "zod";
import type { ServiceContext } from "../convert/context.ts";
import { sortedBy } from "../records.ts";
import { oneOf, readAs, section, text } from "../schema/fields.ts";
import { portNumber } from "../schema/ports.ts";

const Routes = z.array(
  section(
    {
      host: text,
      path: text.refine((path) => path.startsWith("/"), 'expected a path that starts with "/"'),
      port: portNumber,
      tls: oneOf("auto", "off"),
    },
    { required: ["port"] },
  ),
);

/** A service's ingress but for its `ports`. `declared` is its `x-baton.routes`, interpolated and not yet checked. */
export function readRoutes({ report }: ServiceContext, declared: unknown): Omit<Ingress, "ports"> {
  const routes = (readAs(Routes, declared ?? [], report.at("x-baton", "routes")) ?? []).map(
    ({ host, path = "/", port, tls }): HttpRoute => ({
      host: host?.toLowerCase(),
      path,
      match: "prefix",
      target: port,
      protocol: "http",
      tls: tls === "auto" ? tls : undefined,
    }),
  );
  return { routes: sortedBy(routes, ({ host, path }) => `${host} ${path}`) };
}
