import { fileURLToPath } from "node:url";
import { buildNodeImage } from "../images/node-image.ts";
import { localEngine, type TestEngine } from "./engines.ts";
import { runId, uniqueName } from "./scope.ts";

/**
 * The test app's environment. It answers any path with `{ version, container, bytes }` and echoes after an upgrade.
 * Special paths: /health, /headers, /big-headers, /slow?ms=N, and /sicken, /hang and /exit, which answer and then do as
 * they say.
 */
export interface AppSettings {
  VERSION: string;
  /** How long it waits before it listens. */
  BOOT_MS?: number;
  /** How long it then answers 503 to everything. */
  WARM_MS?: number;
  /** "false" fails /health for ever. */
  HEALTHY?: "false";
  /** The status of every answer but /health's. */
  STATUS?: number;
  /** How long it stays after SIGTERM. By default it exits at once and cuts every request. */
  SHUTDOWN_MS?: number;
  /** It exits this long after it began to listen, with EXIT_CODE or else 1. */
  EXIT_AFTER_MS?: number;
  EXIT_CODE?: number;
  /** It fails to start if this path exists. */
  BROKEN_BY?: string;
  /** It never gets healthy if this path exists as it starts. */
  SICKENED_BY?: string;
  PORT?: number;
}

/** A real request to /health. Bash makes it for a small share of the CPU that starting Node takes. */
export const healthTest = [
  "CMD",
  "bash",
  "-c",
  "exec 3<>/dev/tcp/127.0.0.1/80 && printf 'GET /health HTTP/1.0\\r\\n\\r\\n' >&3 && read -rt 20 <&3 && [[ $REPLY == *200* ]]",
];

/** The name that `appImage` gives the image on every engine. */
export const appImageName = `${runId}-app:1`;

const built = new Map<string, Promise<void>>();

export async function appImage(engine?: Pick<TestEngine, "name" | "docker">): Promise<string> {
  const { name, docker } = engine ?? (await localEngine());
  const script = fileURLToPath(new URL("app/server.mjs", import.meta.url));
  if (!built.has(name)) built.set(name, buildNodeImage(docker, appImageName, script, ["EXPOSE 80"]));
  await built.get(name);
  return appImageName;
}

/** A new image on the app's own layer, changed by Dockerfile instructions such as ENV or HEALTHCHECK. */
export async function appVariant(instructions: string[], engine?: TestEngine): Promise<string> {
  const { docker } = engine ?? (await localEngine());
  const container = await docker.createContainer({ Image: await appImage(engine) });
  const repo = uniqueName("variant");
  await container.commit({ repo, tag: "1", changes: instructions.join("\n") });
  await container.remove();
  return `${repo}:1`;
}

export const versionLabel = "test.version";

export type ComposeService = Record<string, unknown>;

/** A Compose service that runs the app. `port` is published by the edge; other keys are Compose's own. */
export function appService(
  settings: AppSettings,
  { port, ...keys }: { port?: number } & ComposeService = {},
): ComposeService {
  return {
    image: appImageName,
    environment: settings,
    labels: { [versionLabel]: settings.VERSION },
    ports: port === undefined ? undefined : [`${port}:80`],
    healthcheck: healthcheck(),
    ...keys,
  };
}

/** Patient enough for a loaded machine. */
export function healthcheck(overrides: object = {}): object {
  const test = healthTest.map((word) => word.replaceAll("$", () => "$$"));
  return { test, interval: "10s", timeout: "20s", retries: 3, start_period: "60s", ...overrides };
}
