// `docker save` reads every layer of an image. `docker push` first asks which layers are wanted, so the CLI answers one
// push as a registry would, on loopback, and says that it has the layers which the nodes have.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { type ImageSummary, isSame } from "@baton/core";
import { type ExportedImage, exportedImage, parseConfig, type Spool, type SpooledBlob } from "@baton/engine/archive";
import { tryDocker } from "./docker.ts";

/** An engine in a virtual machine or in a network of its own never connects. */
const CONNECT_TIMEOUT_MS = 5000;

interface Manifest {
  config?: { digest: string };
  layers?: { digest: string; size: number }[];
}

class Receiver {
  /** Other users of this machine can reach the port, but do not know this name. */
  readonly repository = `baton-${randomBytes(16).toString("hex")}`;
  readonly #spool: Spool;
  readonly #unwanted: Set<string>;
  readonly #uploads = new Map<string, SpooledBlob>();
  readonly #blobs = new Map<string, SpooledBlob>();
  readonly #manifests: Manifest[] = [];

  constructor(spool: Spool, unwanted: Set<string>) {
    this.#spool = spool;
    this.#unwanted = unwanted;
  }

  async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname } = new URL(request.url!, "http://registry");
    const [, repository, kind, id = ""] =
      /^\/v2\/([^/]+)\/(blobs\/uploads|blobs|manifests)\/(.*)$/.exec(pathname) ?? [];
    const reply = (status: number, headers = {}): void => void response.writeHead(status, headers).end();
    if (pathname === "/v2/") return reply(200, { "docker-distribution-api-version": "registry/2.0" });
    if (repository !== this.repository) return reply(404);
    const action = `${request.method} ${kind}`;
    if (action === "HEAD blobs" && this.#unwanted.has(id))
      return reply(200, {
        "docker-content-digest": id,
        "content-length": 1,
        "content-type": "application/octet-stream",
      });
    if (action === "HEAD blobs" && this.#blobs.has(id))
      return reply(200, { "docker-content-digest": id, "content-length": this.#blobs.get(id)!.size });
    if (action === "POST blobs/uploads")
      return reply(202, {
        location: `${pathname}${randomBytes(8).toString("hex")}`,
        range: "0-0",
        "docker-upload-uuid": "1",
      });
    if (!/^(PATCH|PUT) (blobs\/uploads|manifests)$/.test(action)) return reply(404);

    // The classic store sends a blob by PATCH and then an empty PUT, and the containerd store sends it by PUT.
    const blob = this.#uploads.get(id) ?? (await this.#spool.add(request));
    if (request.method === "PATCH") {
      this.#uploads.set(id, blob);
      return reply(202, { location: pathname, range: `0-${blob.size - 1}`, "docker-upload-uuid": "1" });
    }
    if (kind === "manifests") this.#manifests.push(JSON.parse((await buffer(blob.read())).toString()) as Manifest);
    else this.#blobs.set(blob.digest, blob);
    reply(201, { location: pathname, "docker-content-digest": blob.digest });
  }

  /** A push may also hold other platforms, and attestations. */
  async imageWith(diffIds: string[]): Promise<ExportedImage | undefined> {
    for (const { config: descriptor, layers = [] } of this.#manifests) {
      const blob = this.#blobs.get(descriptor?.digest ?? "");
      const config = blob && (await buffer(blob.read()));
      if (!config || !isSame(parseConfig(config)?.rootfs.diff_ids, diffIds)) continue;
      return exportedImage(
        config,
        layers.map(({ digest, size }) => this.#blobs.get(digest) ?? { digest, size, isGzip: true }),
      );
    }
    return undefined;
  }
}

/** Only an engine on this very machine has the same loopback. */
export async function canReceivePush(): Promise<boolean> {
  if (process.platform !== "linux") return false;
  const endpoint =
    process.env.DOCKER_HOST || (await tryDocker(["context", "inspect", "--format={{.Endpoints.docker.Host}}"]));
  return endpoint?.startsWith("unix://") === true;
}

/** Returns nothing if the push fails for any reason, since `docker save` is still to be tried. */
export async function receivePush(
  image: ImageSummary,
  spool: Spool,
  unwanted: Set<string>,
): Promise<ExportedImage | undefined> {
  const receiver = new Receiver(spool, unwanted);
  const giveUp = new AbortController();
  const server = createServer({ requestTimeout: 0 }, (request, response) => {
    receiver.answer(request, response).catch(() => giveUp.abort());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const name = `127.0.0.1:${(server.address() as AddressInfo).port}/${receiver.repository}`;
  const timer = setTimeout(() => giveUp.abort(), CONNECT_TIMEOUT_MS);
  server.once("connection", () => clearTimeout(timer));
  try {
    if ((await tryDocker(["tag", image.id, name])) === undefined) return undefined;
    const pushed = await tryDocker(["push", "--quiet", name], giveUp.signal);
    // The image has another name, so this removes only the tag. The process lives until it is done.
    void tryDocker(["image", "rm", "--no-prune", name]);
    return pushed === undefined ? undefined : await receiver.imageWith(image.layers);
  } finally {
    clearTimeout(timer);
    server.close().closeAllConnections();
  }
}
