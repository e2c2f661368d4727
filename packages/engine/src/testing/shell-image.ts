import { programPath, type TestEngine, uniqueName } from "@baton/infra/bed";
import { importImage } from "../../../../infra/images/local-image.ts";
import type { Engine } from "../engine.ts";
import { containerRequest, eventually } from "./contract.ts";

const tools = ["bash", "sh", "cat", "sleep", "stat", "getent"];

export const staying = (...lines: string[]) => [
  "bash",
  "-c",
  'trap "exit 7" TERM; printf "%s\\n" "$@"; sleep 600 & wait',
  "bash",
  ...lines,
];

/** A few megabytes of shell tools. */
export async function shellImage({ docker }: TestEngine, instructions: string[] = []): Promise<string> {
  const name = `${uniqueName("shell")}:1`;
  const programs = Object.fromEntries(tools.map((tool) => [`/bin/${tool}`, programPath(tool)]));
  await importImage(docker, name, { programs, instructions });
  return name;
}

export async function startTask(engine: Engine, template: object, more = {}): Promise<string> {
  const id = await engine.createContainer(
    containerRequest(uniqueName("task"), { command: staying(), ...template }, more),
  );
  await engine.startContainer(id);
  return id;
}

export async function endTask(engine: Engine, id: string): Promise<void> {
  await engine.signalContainer(id, "SIGKILL");
  await eventually(async () => {
    if (!(await engine.removeContainer(id))) throw new Error("It still runs");
  });
}

/** What a script prints inside a container. */
export const shell = async (engine: Engine, id: string, script: string) =>
  (await engine.runCheck(id, ["CMD", "bash", "-c", script], 60_000)).output;
