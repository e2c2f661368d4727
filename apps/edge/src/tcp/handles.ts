// Shortcuts past node:net, through the handle that each socket and server wraps. Handles are no public interface, so
// `internalsWork` tries these at start-up.
import { type Server, Socket, type SocketConstructorOpts } from "node:net";
import { TLSSocket } from "node:tls";
import { getSystemErrorName } from "node:util";

export const NO_DESCRIPTOR = -1;

interface Handle {
  fd?: number;
  isStreamBase?: boolean;
  onconnection?: (errno: number, accepted: Handle) => void;
  setNoDelay(enable: boolean): void;
}

export const handleOf = (owner: Socket | Server): Handle | null | undefined =>
  (owner as unknown as { _handle?: Handle | null })._handle;

/** The file descriptor to which a socket's bytes can be written as they are. It is valid until `destroyed` is set. */
export const descriptorOf = (socket: Socket): number =>
  socket instanceof TLSSocket ? NO_DESCRIPTOR : (handleOf(socket)?.fd ?? NO_DESCRIPTOR);

/**
 * Makes a listening server's sockets here, with `allowHalfOpen` and `noDelay`.
 * The constructor of a socket adds three options to a copy of those it is given. If they are missing, V8 creates new
 * hidden classes for each connection, which costs as much as proxying a request.
 */
export function acceptDirectly(server: Server): void {
  handleOf(server)!.onconnection = (errno, handle) => {
    if (errno) return void server.emit("error", new Error(`accept ${getSystemErrorName(errno)}`));
    handle.setNoDelay(true);
    const options = { handle, allowHalfOpen: true, emitClose: false, autoDestroy: true, decodeStrings: false };
    server.emit("connection", new Socket(options as SocketConstructorOpts));
  };
}
