import type { Service } from "@baton/api/client";
import type { JSX } from "preact";
import { linkTo } from "../data/route.ts";
import { plural, shortName } from "../format.ts";
import { HealthBadge } from "./state.tsx";
import { nextRunOf } from "./runs.tsx";

export const addressesOf = ({ routes, ports }: Service): string[] => [
  ...routes.map(({ host = "*", path }) => `${host}${path === "/" ? "" : path}`),
  ...ports.map(
    ({ published = "*", target, protocol }) => `${published}→${target}${protocol === "tcp" ? "" : `/${protocol}`}`,
  ),
];

export function replicasOf(service: Service): string {
  const {
    replicas: { ready, wanted, completed },
    state,
    mode,
    autoscale,
    restarts,
  } = service;
  if (service.schedule) return nextRunOf(service.schedule);
  if (mode.endsWith("job") || state === "completed") return `${completed}/${wanted} done`;
  const range = autoscale ? ` (${autoscale.min} to ${autoscale.max})` : "";
  const restarted = restarts > 0 ? `, ${plural(restarts, "restart")}` : "";
  return `${service.stale ? "?" : ready}/${wanted} ready${mode === "global" ? " (global)" : range}${restarted}`;
}

/** What the ready tasks run, then what the service is changing to. */
export const imagesOf = (service: Service): string =>
  [...new Set([...service.outdated, service].map(({ image }) => image))].join(" → ");

export const ServiceTable = ({ services }: { services: Service[] }): JSX.Element => (
  <table>
    <thead>
      <tr>
        <th>Service</th>
        <th>State</th>
        <th>Replicas</th>
        <th class="wide">Image</th>
        <th class="wide">Reached at</th>
      </tr>
    </thead>
    <tbody>
      {services.map((service) => (
        <tr key={service.name}>
          <td>
            <a href={linkTo("services", service.name)}>{shortName(service)}</a>
          </td>
          <td title={service.reasons.join("\n")}>
            <HealthBadge health={service.health} />
          </td>
          <td>{replicasOf(service)}</td>
          <td class="wide">
            <code>{imagesOf(service)}</code>
          </td>
          <td class="wide">{addressesOf(service).join(", ")}</td>
        </tr>
      ))}
    </tbody>
  </table>
);
