// The network between the test's own namespace and its hosts: a switch, in a namespace where no engine's firewall sees it.
import { type Command, run } from "./processes.ts";
import { memoize, needSealed } from "./scope.ts";

export const lanSubnet = "192.168.250.0/24";
/** Where hosts reach whatever the test itself runs. */
export const lanAddress = "192.168.250.1";

export interface Link {
  address: string;
  /** The same command, run on the far side of the link. */
  inside(command: Command): Command;
  /** Packets vanish in both directions, with no reset. */
  cut(): Promise<void>;
  mend(): Promise<void>;
}

const onSwitch = async (...args: string[]): Promise<void> => void (await run("ip", "-n", "switch", "link", ...args));

async function plugIn(port: string, address: string, namespace: string[]): Promise<void> {
  await run("ip", ...namespace, "link", "add", "eth0", "type", "veth", "peer", "name", port, "netns", "switch");
  await run("ip", ...namespace, "address", "add", `${address}/24`, "dev", "eth0");
  await run("ip", ...namespace, "link", "set", "eth0", "up");
  await onSwitch("set", port, "master", "lan", "up");
}

export const startLan = memoize(async (): Promise<void> => {
  needSealed("A network of hosts");
  await run("ip", "netns", "add", "switch");
  await onSwitch("add", "lan", "up", "type", "bridge");
  await plugIn("tests", lanAddress, []);
});

let links = 0;

export async function addLink(name: string): Promise<Link> {
  const address = `192.168.250.${10 + ++links}`;
  await startLan();
  await run("ip", "netns", "add", name);
  await run("ip", "-n", name, "link", "set", "lo", "up");
  await plugIn(name, address, ["-n", name]);
  return {
    address,
    inside: (command) => ["nsenter", `--net=/run/netns/${name}`, ...command],
    cut: () => onSwitch("set", name, "nomaster"),
    mend: () => onSwitch("set", name, "master", "lan"),
  };
}
