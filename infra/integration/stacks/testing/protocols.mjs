// A server of several protocols, on ports that nothing declares, and their real clients. Each server answers with its
// version. A GET of /ACTION/NAME on port 80 runs one of `actions` against the service NAME.
import { createSocket } from "node:dgram";
import { on, once } from "node:events";
import { createServer } from "node:http";
import net from "node:net";
import { hostname } from "node:os";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import { WebSocket, WebSocketServer } from "ws";

process.on("SIGTERM", () => process.exit(0));

const identity = JSON.stringify({ version: process.env.VERSION, container: hostname(), bytes: 0 });
const ports = { grpc: 50_051, udp: 5353, greeting: 2525, echo: 7000 };
const method = (name, isStream) => ({
  path: `/test.Peer/${name}`,
  requestStream: isStream,
  responseStream: isStream,
  requestSerialize: (value) => Buffer.from(value),
  responseSerialize: (value) => Buffer.from(value),
  requestDeserialize: String,
  responseDeserialize: String,
});
const methods = { unary: method("unary", false), stream: method("stream", true) };
const GrpcClient = grpc.makeGenericClientConstructor(methods, "Peer");
const channels = new Map();

function channelTo(name) {
  if (!channels.has(name))
    channels.set(name, new GrpcClient(`${name}:${ports.grpc}`, grpc.credentials.createInsecure()));
  return channels.get(name);
}

const openers = {
  async websocket(name) {
    const socket = new WebSocket(`ws://${name}/`, { family: 4 });
    await once(socket, "open");
    const answers = on(socket, "message", { close: ["close"] });
    return { answers, send: () => socket.send("?"), close: () => socket.close() };
  },
  grpc(name) {
    const stream = channelTo(name).stream();
    return {
      answers: on(stream, "data", { close: ["end"] }),
      send: () => stream.write("?"),
      close: () => stream.end(),
    };
  },
  tcp(host) {
    const socket = net.connect({ host, port: ports.echo, family: 4 });
    const answers = on(socket, "data", { close: ["close"] });
    return { answers, send: () => socket.write("?"), close: () => socket.end() };
  },
};
const streams = new Map();

const actions = {
  unary: (name) => promisify((done) => channelTo(name).unary("?", done))(),
  greeting: (host) => text(net.connect({ host, port: ports.greeting, family: 4 })),
  async udp(name) {
    const socket = createSocket("udp4");
    socket.connect(ports.udp, name, () => socket.send("?"));
    const [answer] = await once(socket, "message", { signal: AbortSignal.timeout(5000) }).finally(() => socket.close());
    return answer;
  },
  /** Sends one message on the stream of that kind, which stays open until `close`. */
  async stream(name, kind) {
    if (!streams.has(kind)) streams.set(kind, await openers[kind](name));
    streams.get(kind).send();
    return (await streams.get(kind).answers.next()).value[0];
  },
  close() {
    for (const { close } of streams.values()) close();
    streams.clear();
    return identity;
  },
};

async function act({ url, rawHeaders }) {
  const [, action, ...args] = url.split("?")[0].split("/");
  if (action === "headers") return JSON.stringify(rawHeaders);
  return action in actions ? actions[action](...args) : identity;
}

const grpcServer = new grpc.Server();
grpcServer.addService(methods, {
  unary: (_call, done) => done(null, identity),
  stream: (call) => call.on("data", () => call.write(identity)).on("end", () => call.end()),
});
await promisify((done) =>
  grpcServer.bindAsync(`0.0.0.0:${ports.grpc}`, grpc.ServerCredentials.createInsecure(), done),
)();
const udp = createSocket("udp4").bind(ports.udp);
udp.on("message", (_data, { port, address }) => udp.send(identity, port, address));
net.createServer((socket) => socket.on("error", () => {}).end(identity)).listen(ports.greeting);
net.createServer((socket) => socket.on("error", () => {}).on("data", () => socket.write(identity))).listen(ports.echo);

const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
  act(request).then(
    (answer) => response.end(answer),
    (error) => response.writeHead(502).end(String(error)),
  );
}).listen(80);
new WebSocketServer({ server }).on("connection", (socket) =>
  socket.on("error", () => {}).on("message", () => socket.send(identity)),
);
