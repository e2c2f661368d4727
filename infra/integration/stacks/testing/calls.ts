import { fileURLToPath } from "node:url";
import { type Daemon, repository, request, run, type TestEngine, Traffic, until } from "@baton/infra/bed";
import { onTestFinished } from "vitest";
import { app } from "../../cluster/testing/cluster.ts";

/** A Compose service that runs protocols.mjs, with the repository's own packages. */
export const protocols = (VERSION, keys?) =>
  app(
    { VERSION },
    {
      command: ["node", "/app/protocols.mjs"],
      volumes: [
        `${fileURLToPath(new URL("protocols.mjs", import.meta.url))}:/app/protocols.mjs:ro`,
        `${repository}node_modules:/app/node_modules:ro`,
      ],
      ...keys,
    },
  );

export async function addressOf({ docker }: TestEngine, id: string, network: string) {
  return (await docker.getContainer(id).inspect()).NetworkSettings.Networks[network]!.IPAddress;
}

/** Requests straight to a container on the test's own host, so that only the calls that it makes depend on an edge. */
export function clientOf(host: string) {
  return {
    get: (path: string) => request(80, { host, path }),
    lookUp: async (name: string) => (await fetch(`http://${host}/lookup/${name}`)).json() as Promise<string[]>,
    traffic(path: string) {
      const traffic = new Traffic(80, { host, path, method: "GET", clients: 1 });
      onTestFinished(async () => void (await traffic.stop()));
      return traffic;
    },
  };
}

/** The containers, rules and routes that VIPs have on a host. */
export async function vipTraces({ docker, inside = (command) => command }: any) {
  const containers = await docker.listContainers({ all: true, filters: { label: ["baton.vip"] } });
  const settings = await run(
    ...(inside(["sh", "-c", "nft list tables; iptables -S; ip route show table all"]) as [string]),
  );
  const lines = settings
    .split("\n")
    .filter((line) => /baton|253\.0\.0\.0|0x2000000|^local .* dev br-\w+ table local scope|via .* dev br-/.test(line));
  return [...containers.map(({ Names }) => Names[0]), ...lines];
}

/** Resolves once its children have gone too, which hold its sockets for a moment longer. */
export async function killEdge(edge: Daemon) {
  await edge.kill();
  const groups = async () =>
    (await run("ps", "-A", "-o", "pgid=,state=")).split("\n").map((line) => line.trim().split(/\s+/));
  await until("the edge to end", async () =>
    (await groups()).every(([group, state]) => group !== `${edge.pid}` || state === "Z"),
  );
}

/** UDP is not held, so a datagram is lost if it is sent before the host's rules name the ready tasks. */
export function udpAnswer(client, name: string) {
  const ask = () => client.get(`/udp/${name}`).then((answer) => !answer.failure && answer);
  return until(`${name} to answer over UDP`, ask, 20_000);
}
