import type { ServiceRoutes } from "@baton/core";
import type { Answer } from "../http/answers.ts";
import type { Secrets } from "../routing/secrets.ts";
import { covers, type Page, pageOf } from "./error-pages.ts";

const RETRY_AFTER_SECONDS = 60;

const defaultPage = pageOf(
  Buffer.from(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Down for maintenance</title>
<body style="font-family: system-ui, sans-serif; text-align: center; margin: 20vh 1em">
<h1>Down for maintenance</h1>
<p>Please try again shortly.</p>
</html>
`),
  "text/html",
);

function filePageOf({ routes }: ServiceRoutes, secrets: Secrets): Page | undefined {
  for (const one of routes.flatMap(({ middlewares = [] }) => middlewares)) {
    if (one.kind !== "error-file" || !covers(one.statuses, 503)) continue;
    const body = secrets.get(one.page);
    if (body) return pageOf(body, one.type);
  }
  return undefined;
}

/** Has the service's page for 503, or else its stack's. A route's own error pages replace it as they do any answer. */
export function maintenanceAnswer(owner: ServiceRoutes, services: ServiceRoutes[], secrets: Secrets): Answer {
  const candidates = [owner, ...services.filter(({ stack }) => stack === owner.stack)];
  const { fields, body } = candidates.map((one) => filePageOf(one, secrets)).find(Boolean) ?? defaultPage;
  return {
    status: 503,
    text: body,
    fields: [...fields, "Retry-After", `${RETRY_AFTER_SECONDS}`, "Cache-Control", "no-store"],
  };
}
