import type { RegistryCredential } from "@baton/core";

export { addEngineOptions, engineCredentials, type EngineFlags } from "./engine.ts";

/** Loaded on use, so that the CLI starts without the schemas. */
export async function registryCredentials(
  images: string[],
  env: NodeJS.ProcessEnv,
): Promise<Record<string, RegistryCredential>> {
  return (await import("./registry.ts")).registryCredentials(images, env);
}
