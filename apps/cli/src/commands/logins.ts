import type { DeployRequest } from "@baton/api/client";

export async function loginsFor(images: string[]): Promise<DeployRequest["credentials"]> {
  return images.length > 0 ? {} : undefined;
}
