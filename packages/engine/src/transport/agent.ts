import { Agent, type ClientRequest } from "node:http";
import type { Duplex } from "node:stream";
import { inspect } from "node:util";

/** Keeps connections to one engine alive, and shields dockerode from two replies that it mishandles. */
export function createAgent(dial: () => Promise<Duplex>, keepAlive: boolean = true): Agent {
  const agent = new Agent({ keepAlive, maxFreeSockets: 4 }) as Agent & {
    addRequest(request: ClientRequest, options: unknown): void;
  };
  const addRequest = agent.addRequest.bind(agent);
  return Object.assign(agent, {
    // dockerode formats each request's options for a debug log, on or off, and would walk through every open socket.
    [inspect.custom]: (): string => "[Agent]",
    createConnection(_options: unknown, done: (error: unknown, stream?: Duplex) => void): void {
      dial().then((stream) => done(null, stream), done);
    },
    addRequest(request: ClientRequest, options: unknown): void {
      request.prependOnceListener("response", (response) => {
        // It would follow a redirect to any host, and crash the process if that failed.
        delete response.headers.location;
        // It would never settle a reply that is cut after its headers.
        response.on("error", (error) => request.emit("error", error));
      });
      addRequest(request, options);
    },
  });
}
