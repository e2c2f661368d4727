// The floor of `bench:edge`: Node's own servers answer from memory, with no backend to call.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { performServerHandshake } from "node:http2";
import { createServer as createTlsServer } from "node:tls";

const [httpPort, httpsPort, certificate, key, largeFile] = process.argv.slice(2);
const SMALL = "Hello, world\n";
const large = readFileSync(largeFile);

const plain = createServer(({ url }, response) => {
  if (url === "/chunked") response.setHeader("Transfer-Encoding", "chunked");
  response.end(url === "/large" || url === "/chunked" ? large : SMALL);
}).listen(Number(httpPort), "127.0.0.1");

const ignore = () => {};
const options = { cert: readFileSync(certificate), key: readFileSync(key), ALPNProtocols: ["h2", "http/1.1"] };
createTlsServer({ ...options, noDelay: true }, (socket) => {
  if (socket.alpnProtocol !== "h2") return void plain.emit("connection", socket);
  performServerHandshake(socket)
    .on("error", ignore)
    .on("stream", (stream) => {
      stream.on("error", ignore).respond({ "content-type": "text/plain", "content-length": SMALL.length });
      stream.end(SMALL);
    });
}).listen(Number(httpsPort), "127.0.0.1");
