import type Docker from "dockerode";
import type { Client } from "../transport/client.ts";
import { temporaryLabel } from "./labels.ts";

/** Creating may copy an image's data into a new volume. */
const timeoutMs = 120_000;

/** The engine's create call. Without `_query` and `_body`, dockerode copies the environment into the URL. */
export async function postContainer(
  client: Client,
  name: string,
  platform: string | undefined,
  body: (api: number) => object,
): Promise<string> {
  const create = (docker: Docker, api: number): Promise<Docker.Container> => {
    const options = { name, _query: { name, ...(platform && { platform }) }, _body: body(api) };
    return docker.createContainer(options);
  };
  return (await client.call(`create the container ${name}`, create, { timeoutMs })).id;
}

/** Creates a container that is never started: it only keeps an image or a volume in use, or shows its settings. */
export function postUnstarted(
  client: Client,
  name: string,
  { image, platform }: { image: string; platform?: string },
  { labels = { [temporaryLabel]: name }, host }: { labels?: Record<string, string>; host?: object } = {},
): Promise<string> {
  const body = { Image: image, Entrypoint: ["never-started"], Labels: labels };
  return postContainer(client, name, platform, () => ({ ...body, HostConfig: { NetworkMode: "none", ...host } }));
}
