import { digest, type HostPort, type IngressPort, isWildcardAddress, portsOverlap } from "@baton/core";
import { limits } from "../limits.ts";
import { sortedBy } from "../records.ts";
import { parseRange, type Port, type PortRange, protocols } from "../schema/ports.ts";
import { choice, type ServiceContext } from "./context.ts";

const automatic: PortRange = { first: 30_000, length: 2768 };

const isIngress = ({ mode, protocol }: Port): boolean => mode !== "host" && protocol === "tcp";

/** Undefined if the file does not say. */
function publishedRange({ published = "" }: Port): PortRange | undefined {
  const range = parseRange(published);
  return range?.first ? range : undefined;
}

function protocolOf({ app_protocol: name }: Port): IngressPort["protocol"] {
  if (!name) return undefined;
  if (/^(http|http\/?1(\.[01])?|ws|websocket)$/i.test(name)) return "http";
  return /^(h2c|http\/?2|grpc)$/i.test(name) ? "h2c" : "tcp";
}

const digits = (port = 0): string => String(port).padStart(5, "0");

/** With `network_mode: host` the container listens on the node itself, so the engine too discards its ports. */
const portsOf = ({ service }: ServiceContext): Port[] => (service.network_mode === "host" ? [] : (service.ports ?? []));

export function hostPortsOf(context: ServiceContext): HostPort[] {
  const ports = portsOf(context)
    .filter((port) => !isIngress(port))
    .map((port): HostPort => {
      const range = publishedRange(port);
      if (range && range.length > 1)
        context.report.at("ports").warn(`of ${port.published}, only ${range.first} is published`);
      return {
        hostIp: port.host_ip,
        published: range?.first,
        target: port.target,
        protocol: choice(port.protocol, protocols, context.report.at("ports")) ?? "tcp",
      };
    });
  return sortedBy(ports, (port) => `${digits(port.target)} ${port.protocol} ${digits(port.published)} ${port.hostIp}`);
}

/** The ports that the edges open, by service. They are worked out for the whole stack, since no two may overlap. */
export function ingressPortsOf(contexts: ServiceContext[]): Map<string, IngressPort[]> {
  const byService = new Map(contexts.map(({ name }) => [name, [] as IngressPort[]]));
  const claims = new Map<number, { owner: string; port: IngressPort }[]>();

  function claim({ name, report }: ServiceContext, given: Port, published: number): void {
    const hostIp = isWildcardAddress(given.host_ip) ? undefined : given.host_ip;
    const port = { hostIp, published, target: given.target, protocol: protocolOf(given) };
    const rivals = claims.get(published) ?? [];
    const rival = rivals.find((other) => portsOverlap(other.port, port));
    if (!rival) {
      claims.set(published, [...rivals, { owner: name, port }]);
      byService.get(name)?.push(port);
    } else if (rival.owner !== name || rival.port.target !== port.target || rival.port.hostIp !== hostIp)
      report.at("ports").error(`port ${published} is already published by the service ${rival.owner}`);
  }

  const wanted = contexts.flatMap((context) => {
    if (context.service.network_mode === "host" && context.service.ports?.length)
      context.report.at("ports").warn("ignored: with network_mode host, the container listens on its node directly");
    if (context.service.network_mode === "none" && context.service.ports?.length)
      context.report.at("ports").error("nothing can reach a container with network_mode none");
    for (const { mode } of portsOf(context)) choice(mode, ["ingress", "host"], context.report.at("ports"));
    const ports = sortedBy(portsOf(context).filter(isIngress), (port) => `${digits(port.target)} ${port.host_ip}`);
    return ports.map((port) => ({ context, port, range: publishedRange(port) }));
  });

  let total = 0;
  for (const { context, range } of wanted)
    if ((total += range?.length ?? 1) > limits.ingressPorts)
      context.report
        .at("ports")
        .fail(`a stack may have ${limits.ingressPorts} ports on the edge; publish more with "mode: host"`);

  for (const { context, port, range } of wanted)
    for (let i = 0; range && i < range.length; i++) claim(context, port, range.first + i);
  for (const { context, port } of wanted.filter(({ range }) => !range)) {
    let offset = Number(
      BigInt(`0x${digest([context.project.model.name, context.name, port.target])}`) % BigInt(automatic.length),
    );
    while (claims.has(automatic.first + offset)) offset = (offset + 1) % automatic.length;
    claim(context, port, automatic.first + offset);
  }
  return new Map(
    [...byService].map(([name, ports]) => [
      name,
      sortedBy(ports, (port) => `${digits(port.published)} ${port.hostIp}`),
    ]),
  );
}
