import { registryOf } from "@baton/core";

const host = String.raw`(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?`;
const component = String.raw`[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`;
const grammar = new RegExp(
  String.raw`^((?:${host}/)?${component}(?:/${component})*)(?::\w[\w.-]{0,127})?(?:@(sha\d+:[0-9a-f]{32,}))?$`,
);

export const isImageId = (image: string): boolean => /^(sha256:)?[0-9a-f]{64}$/.test(image);

/** Unset for text that is no image reference, which must never reach a URL's path. */
export function parseReference(image: string): { repository: string; digest?: string } | undefined {
  const [, repository, digest] = (image.length <= 512 && grammar.exec(image)) || [];
  return repository ? { repository, digest } : undefined;
}

/** A repository as the engine lists it: `redis` for `docker.io/library/redis`. */
export const familiarName = (repository: string): string =>
  registryOf(repository) === "docker.io"
    ? repository.replace(/^(index\.)?docker\.io\//, "").replace(/^library\/(?=[^/]+$)/, "")
    : repository;
