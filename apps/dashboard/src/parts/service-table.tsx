import type { Service } from "@baton/api/client";
import type { JSX } from "preact";
import { linkTo } from "../data/route.ts";
import { shortName } from "../format.ts";
import { Badge } from "./state.tsx";

export const addressesOf = ({ routes, ports }: Service): string[] => [
  ...routes.map(({ host = "*", path }) => `${host}${path === "/" ? "" : path}`),
  ...ports.map(
    ({ published = "*", target, protocol }) => `${published}→${target}${protocol === "tcp" ? "" : `/${protocol}`}`,
  ),
];

export function replicasOf({ replicas: { ready, wanted, completed }, mode, autoscale }: Service): string {
  if (mode.endsWith("job")) return `${completed}/${wanted} done`;
  const range = autoscale ? ` (${autoscale.min} to ${autoscale.max})` : "";
  return `${ready}/${wanted} ready${mode === "global" ? " (global)" : range}`;
}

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
            <Badge state={service.state} />
          </td>
          <td>{replicasOf(service)}</td>
          <td class="wide">
            <code>{service.image}</code>
          </td>
          <td class="wide">{addressesOf(service).join(", ")}</td>
        </tr>
      ))}
    </tbody>
  </table>
);
