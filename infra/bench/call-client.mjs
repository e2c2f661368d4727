// The client of calls.measure.ts. Arguments: connections, calls, and each HOST:PORT to call, one after the other.
// It uses bare sockets, so that its own work hides as little as possible of what is measured.
import { once } from "node:events";
import { connect } from "node:net";

const [connections, calls, ...targets] = process.argv.slice(1);

async function measure(target) {
  const [host, port] = target.split(":");
  const times = [];
  let address;
  let left = Number(calls);
  const callInTurn = async () => {
    const socket = connect({ host, port: Number(port), noDelay: true }).setEncoding("latin1");
    await once(socket, "connect");
    address = socket.remoteAddress;
    const onClose = () => {
      throw new Error(`${target} closed a connection.`);
    };
    socket.once("close", onClose);
    while (left-- > 0) {
      const began = performance.now();
      socket.write("GET / HTTP/1.1\r\nHost: bench\r\nAccept: */*\r\n\r\n");
      let answer = "";
      do answer += await once(socket, "data");
      while (answer.startsWith("HTTP/1.1 200") && !answer.endsWith("}"));
      if (!answer.startsWith("HTTP/1.1 200")) throw new Error(`${target} answered ${answer}`);
      times.push(performance.now() - began);
    }
    socket.off("close", onClose).destroy();
  };
  await Promise.all(Array.from({ length: Number(connections) }, callInTurn));
  // The first half warms this process up.
  const later = times.slice(times.length >> 1).toSorted((a, b) => a - b);
  return { address, medianMs: later[later.length >> 1], p99Ms: later[Math.floor(later.length * 0.99)] };
}

const results = [];
for (const target of targets) results.push(await measure(target));
console.log(JSON.stringify(results));
