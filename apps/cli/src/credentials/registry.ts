import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type RegistryCredential, registryOf } from "@baton/core";
import { z } from "zod";
import { warn } from "../terminal/output.ts";
import { dockerFolder, readText } from "./files.ts";

const Login = z
  .object({ auth: z.string(), username: z.string(), password: z.string(), identitytoken: z.string() })
  .partial();

const DockerConfig = z.object({
  auths: z.record(z.string(), Login).nullish(),
  credsStore: z.string().nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
});
type DockerConfig = z.infer<typeof DockerConfig>;

const HelperAnswer = z.object({ Username: z.string(), Secret: z.string() });

const hubAddress = "https://index.docker.io/v1/";
/** Long enough to unlock a keychain. */
const helperTimeoutMs = 60_000;

/**
 * The user's logins for the registries of these images, and for no other. One that cannot be read
 * is only a warning, since the image may be public or local.
 */
export async function registryCredentials(
  images: string[],
  env: NodeJS.ProcessEnv,
): Promise<Record<string, RegistryCredential>> {
  const config = readConfig(join(dockerFolder(env), "config.json"));
  const credentials: Record<string, RegistryCredential> = {};
  for (const registry of new Set(images.map(registryOf))) {
    const helper = entryFor(config.credHelpers, registry) ?? config.credsStore;
    const credential = (helper ? await askHelper(helper, registry, env) : undefined) ?? storedLogin(config, registry);
    if (credential) credentials[registry] = credential;
  }
  return credentials;
}

function readConfig(path: string): DockerConfig {
  if (!existsSync(path)) return {};
  try {
    return DockerConfig.parse(JSON.parse(readText(path, "The Docker configuration").trim() || "{}"));
  } catch {
    // The parser's message could quote a password.
    warn(`${path} cannot be read as Docker's configuration, so no registry login is used. Repair or remove it.`);
    return {};
  }
}

/** Keys may be whole URLs, and Docker Hub goes by several names. */
function entryFor<Entry>(entries: Record<string, Entry> | null | undefined, registry: string): Entry | undefined {
  const hostOf = (key: string): string =>
    key.replace(/^https?:\/\/|\/.*$/g, "").replace(/^(index|registry-1)\.docker\.io$/, "docker.io");
  const all = Object.entries(entries ?? {});
  return (all.find(([key]) => key === addressOf(registry)) ?? all.find(([key]) => hostOf(key) === registry))?.[1];
}

const addressOf = (registry: string): string => (registry === "docker.io" ? hubAddress : registry);

function storedLogin({ auths }: DockerConfig, registry: string): RegistryCredential | undefined {
  const { auth, username, password, identitytoken } = entryFor(auths, registry) ?? {};
  if (identitytoken) return { identityToken: identitytoken };
  const [, name = username, secret = password] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(auth ?? "", "base64").toString()) ?? [];
  return name && secret ? { username: name, password: secret } : undefined;
}

async function askHelper(
  helper: string,
  registry: string,
  env: NodeJS.ProcessEnv,
): Promise<RegistryCredential | undefined> {
  const program = `docker-credential-${helper}`;
  const { error, output } = await new Promise<{ error: { code?: unknown } | null; output: string }>((resolve) => {
    const options = { env, timeout: helperTimeoutMs, killSignal: "SIGKILL" } as const;
    const child = execFile(program, ["get"], options, (failure, stdout) => resolve({ error: failure, output: stdout }));
    child.stdin?.on("error", () => {}).end(addressOf(registry));
  });
  if (error && /credentials not found/i.test(output)) return undefined;
  const answer = error ? undefined : parseAnswer(output);
  if (!answer) {
    const why = error?.code === "ENOENT" ? "is not installed" : "failed";
    warn(`${program} ${why}, so it gave no login for ${registry}. Check that \`docker login ${registry}\` works.`);
    return undefined;
  }
  if (!answer.Secret) return undefined;
  return answer.Username === "<token>"
    ? { identityToken: answer.Secret }
    : { username: answer.Username, password: answer.Secret };
}

function parseAnswer(output: string): z.infer<typeof HelperAnswer> | undefined {
  try {
    return HelperAnswer.parse(JSON.parse(output));
  } catch {
    return undefined;
  }
}
