import { type ClientRequest, type IncomingMessage, request as httpRequest } from "node:http";
import { readResponse, readTrailers } from "../http/heads.ts";
import {
  type Failure,
  type Fields,
  NO_BODY,
  NO_CHUNKS,
  type Request,
  type Response,
  STREAMED,
  type Transport,
  type UpstreamListener,
} from "../http/message.ts";
import { defaultLimits } from "../limits.ts";
import { withoutTrailerField, writeOutgoing } from "./outgoing.ts";

function headersOf({ method, host, fields, length, upgrade }: Request): Fields {
  const headers = [
    "Host",
    host || "localhost",
    ...withoutTrailerField(fields),
    "Connection",
    upgrade ? "Upgrade" : "close",
  ];
  if (upgrade) headers.push("Upgrade", upgrade);
  if (length === STREAMED) headers.push("Transfer-Encoding", "chunked");
  else if (length !== NO_BODY || (method !== "GET" && method !== "HEAD"))
    headers.push("Content-Length", `${Math.max(length, 0)}`);
  return headers;
}

/** One connection for each request, so that none is ever stale. */
export const nodeTransport: Transport = (backend, request, firstListener) => {
  const { method, url: path } = request;
  const socket = backend.connect();
  let listener: UpstreamListener | undefined = firstListener;
  let outgoing: ClientRequest | undefined;
  let incoming: IncomingMessage | undefined;

  const leave = (): UpstreamListener | undefined => {
    const last = listener;
    listener = undefined;
    return last;
  };
  const fail = (failure: Failure): void => {
    if (listener) socket.destroy();
    leave()?.onFailure(failure);
  };
  const read = (head: Pick<IncomingMessage, "statusCode" | "statusMessage" | "rawHeaders">): Response | undefined => {
    backend.markAlive();
    backend.detectedProtocol = "http";
    const response = readResponse(method, head.statusCode ?? 0, head.statusMessage ?? "", head.rawHeaders);
    if (!response) fail("invalid");
    return response;
  };
  const onResponse = (message: IncomingMessage): void => {
    const response = read((incoming = message.on("error", () => fail("broken"))));
    if (!response || response.status === 101) return fail("invalid");
    listener?.onResponse(response);
    message.on("data", (chunk: Buffer) => listener?.onBody([chunk], undefined));
    message.on("end", () => {
      leave()?.onBody(NO_CHUNKS, readTrailers(message.rawTrailers));
      socket.destroy();
    });
    listener?.onBody(NO_CHUNKS, undefined);
  };

  socket.on("error", (error) => {
    if (!outgoing) backend.connectFailed(error);
    fail(outgoing ? "broken" : "unsent");
  });
  socket.on("connect", () => {
    backend.markAlive();
    const headers = headersOf(request);
    outgoing = httpRequest({
      method,
      path,
      headers,
      createConnection: () => socket,
      maxHeaderSize: defaultLimits.responseHeadBytes,
    })
      .on("error", ({ code }: NodeJS.ErrnoException) => fail(code?.startsWith("HPE_") ? "invalid" : "broken"))
      .on("drain", () => listener?.onUpstreamDrain())
      .on("response", onResponse)
      .on("information", (head) => {
        const response = read(head);
        if (response) listener?.onInterim(response);
      })
      .on("upgrade", (head, _socket, rest) => {
        const response = read(head);
        if (!response || request.upgrade === undefined) return fail("invalid");
        socket.allowHalfOpen = true;
        if (rest.length > 0) socket.unshift(rest);
        leave()?.onSwitch(response, socket);
      });
    listener?.onConnected();
  });

  return {
    connected: false,
    send: (chunks, trailers) => writeOutgoing(outgoing!, chunks, trailers),
    pause: () => void incoming?.pause(),
    resume: () => void incoming?.resume(),
    abort: () => {
      leave();
      socket.destroy();
    },
  };
};
