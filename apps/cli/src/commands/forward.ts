import type { Server } from "node:net";
import { type Command, InvalidArgumentError } from "commander";
import { connect } from "../api/connect.ts";
import { print, printNote } from "../terminal/output.ts";
import { taskNamed, unknownService } from "./names.ts";
import { each, parseName, withExamples } from "./usage.ts";

const MAX_PORT = 65_535;

interface Ports {
  local: number;
  remote: number;
}

function parsePorts(text: string): Ports {
  const [, first, second] = /^(?:(\d{1,5}):)?(\d{1,5})$/.exec(text) ?? [];
  const [local, remote] = [Number(first ?? second), Number(second)];
  if (remote >= 1 && remote <= MAX_PORT && local <= MAX_PORT) return { local, remote };
  throw new InvalidArgumentError(`Give a TCP port from 1 to ${MAX_PORT}, or LOCAL:PORT such as 15432:5432.`);
}

export function addForwardCommand(program: Command): void {
  const command = program
    .command("forward")
    .description("reach a service's port on this machine's loopback")
    .argument("<service>", "a service's full name, or SERVICE.SLOT", parseName)
    .argument("<port...>", "[LOCAL:]PORT, where a LOCAL of 0 is any free port", each(parsePorts))
    .action(async (name: string, all: Ports[]) => {
      const client = connect();
      const services = await client.services();
      const place = taskNamed(name, services);
      if (!place) throw unknownService(name, services);
      const { checkForwarding, listen } = await import("../api/forward.ts");
      const address = client.forwardAddress(place);
      await checkForwarding(address);
      const servers: Server[] = [];
      try {
        for (const ports of all) {
          const [server, port] = await listen(address, ports);
          servers.push(server);
          print(`127.0.0.1:${port} -> ${name}:${ports.remote}`);
        }
      } catch (error) {
        for (const server of servers) server.close();
        throw error;
      }
      printNote("Press Ctrl-C to stop.");
      await new Promise((closed) => servers[0]!.once("close", closed));
    });
  withExamples(command, "forward shop_db 5432", "forward shop_web.2 8080:80");
}
