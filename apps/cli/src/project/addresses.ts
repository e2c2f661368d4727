import type { StackSpec } from "@baton/core";

/** The ports of SSH, mail, DNS and the common databases and queues. */
const notHttp = new Set([22, 25, 53, 465, 587, 1433, 1883, 3306, 4222, 5432, 5672, 6379, 9092, 11_211, 27_017]);

/** Where a stack with no routes answers. `host` is the one by which this machine reaches the API. */
export function addressesOf(stack: string, { services }: StackSpec, host: string): string[] {
  const all = Object.entries(services);
  if (all.some(([, { ingress }]) => ingress.routes.length > 0)) return [];
  const isLocal = /^(localhost|127\.|\[::1\])/.test(host);
  const hostOf = (ip = "0.0.0.0"): string => (/^(0\.0\.0\.0|::)$/.test(ip) ? host : ip.includes(":") ? `[${ip}]` : ip);
  return all.flatMap(([name, { ingress, template }]) => [
    ...ingress.ports.map(({ hostIp, published, target, protocol }) => {
      const isHttp = protocol ? protocol !== "tcp" : !notHttp.has(target);
      const scheme = !protocol && (target === 443 || target === 8443) ? "https://" : isHttp ? "http://" : "";
      const reach = !isLocal && /^(127\.|::1$)/.test(hostIp ?? "") ? `, from ${host} itself only` : "";
      return `${stack}_${name} answers at ${scheme}${hostOf(hostIp)}:${published}${reach}`;
    }),
    ...template.hostPorts.flatMap(({ published, protocol }) =>
      published === undefined
        ? []
        : `${stack}_${name} answers at port ${published}/${protocol} of each node that runs it`,
    ),
  ]);
}
