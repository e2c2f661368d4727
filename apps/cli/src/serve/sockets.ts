import { connect, type Socket } from "node:net";

/** Undefined if nothing listens at `path`. */
export function connectIfListening(path: string): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect(path, () => resolve(socket)).on("error", () => resolve(undefined));
  });
}

export async function isListening(path: string): Promise<boolean> {
  const socket = await connectIfListening(path);
  socket?.destroy();
  return socket !== undefined;
}
