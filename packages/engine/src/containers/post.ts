import type Docker from "dockerode";
import type { Client } from "../transport/client.ts";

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
