import type { StackSpec } from "@baton/core";
import { bracketed, parseSshUrl } from "../ssh/address.ts";

/** The ports of SSH, mail, DNS and the common databases and queues. */
const notHttp = new Set([22, 25, 53, 465, 587, 1433, 1883, 3306, 4222, 5432, 5672, 6379, 9092, 11_211, 27_017]);

/** An alias in ssh's configuration means nothing to a browser, so ssh is asked for the host that it stands for. */
export async function hostOfApi(url: string): Promise<string> {
  const address = parseSshUrl(url);
  if (!address) return new URL(url).hostname;
  const { sshSettings } = await import("@baton/engine/ssh");
  return bracketed((await sshSettings(address)).get("hostname") ?? address.host);
}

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
