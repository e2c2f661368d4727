import { listCertificates, retryCertificate } from "@baton/store";
import { z } from "zod";
import { visible } from "../http/access.ts";
import { addRoute, json, type Routing } from "../http/routing.ts";
import { Certificate } from "../schemas/certificates.ts";
import { StackPath } from "../schemas/parameters.ts";
import { naturally, timeOf } from "../views/basics.ts";

export function addCertificateRoutes(routing: Routing): void {
  const { store } = routing;
  addRoute(routing, {
    path: "/v1/certificates",
    operationId: "listCertificates",
    summary: "List the routes' certificates, without the self-signed ones",
    answer: json(z.array(Certificate), "By host."),
    handle: async (_input, context) =>
      visible(context, await listCertificates(store))
        .toSorted((a, b) => naturally(a.host, b.host))
        .map(({ host, stack, service, source, expiresAt, renewAt, failure }) => ({
          host,
          stack,
          service,
          source,
          expiresAt: timeOf(expiresAt),
          renewAt: timeOf(renewAt),
          failure: failure && { count: failure.count, message: failure.message, retryAt: timeOf(failure.retryAt) },
        })),
  });

  addRoute(routing, {
    method: "post",
    path: "/v1/stacks/{stack}/certificates/{host}/retry",
    operationId: "retryCertificate",
    summary: "Repeat a failed order now",
    params: StackPath.extend({ host: z.string().max(253) }),
    status: 204,
    answer: { description: "An edge orders it at once, or when the authority's Retry-After has passed." },
    handle: ({ stack, host }) => retryCertificate(store, stack, host),
  });
}
