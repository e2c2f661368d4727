// The Docker engines that the bed can run.
import { execFile } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/**
 * `containerd` and `classic` are the current Docker with that image store. `system` is the installed `dockerd`, which
 * is 20.10 on Debian 12.
 */
export const engineKinds = ["containerd", "classic", "system"] as const;
export type EngineKind = (typeof engineKinds)[number];

/** Holds the current Docker's programs, with its command line and buildx. */
export const currentDocker = fileURLToPath(new URL("../../.cache/docker", import.meta.url));

const packages = ["docker.io", "docker-cli", "containerd", "docker-buildx"];
const programs = [
  "usr/sbin/dockerd",
  "usr/sbin/docker-proxy",
  "usr/bin/docker",
  "usr/bin/containerd",
  "usr/bin/containerd-shim-runc-v2",
  "usr/libexec/docker/cli-plugins/docker-buildx",
];

export function defaultEngineKind(): EngineKind {
  const asked = process.env.BATON_TEST_DOCKER || "containerd";
  const kind = engineKinds.find((each) => each === asked);
  if (!kind) throw new Error(`BATON_TEST_DOCKER is "${asked}". Set it to one of: ${engineKinds.join(", ")}.`);
  return kind;
}

/** Makes this test file's engines of one kind, whatever the run's default. Call it before any of them starts. */
export function useEngineKind(kind: EngineKind): void {
  process.env.BATON_TEST_DOCKER = kind;
}

/** The program, flags and environment that start an engine of this kind. */
export function dockerdOf(kind: EngineKind): { command: string[]; env: NodeJS.ProcessEnv } {
  if (kind === "system") return { command: ["dockerd"], env: process.env };
  const dockerd = join(currentDocker, "dockerd");
  if (!existsSync(dockerd)) throw new Error(`${dockerd} is missing. "npm test" downloads it.`);
  return {
    command: [dockerd, `--feature=containerd-snapshotter=${kind === "containerd"}`],
    // Docker 29.0 refuses API versions below 1.44, so this engine does too.
    env: { ...process.env, PATH: `${currentDocker}:${process.env.PATH}`, DOCKER_MIN_API_VERSION: "1.44" },
  };
}

/** Unpacks Debian unstable's Docker into .cache/. It installs nothing and leaves the system's package lists alone. */
export async function downloadCurrentDocker(): Promise<void> {
  if (existsSync(currentDocker)) return;
  console.log("Downloading the current Docker from Debian unstable");
  await download().catch((error: Error) => {
    throw new Error(
      `Could not get the current Docker: ${error.message.trim()}\n` +
        "The download needs apt-get and an up-to-date debian-archive-keyring package, as Debian 12 and 13 have. " +
        `Elsewhere, put these programs of Docker 28 or later in ${currentDocker}: ` +
        `${programs.map((path) => basename(path)).join(", ")}. docs/testing.md says where to get them.`,
    );
  });
}

async function download(): Promise<void> {
  const work = `${currentDocker}.partial`;
  rmSync(work, { recursive: true, force: true });
  for (const folder of ["lists/partial", "archives/partial", "bin"]) mkdirSync(join(work, folder), { recursive: true });
  const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  writeFileSync(join(work, "sources.list"), `deb [signed-by=${keyring}] http://deb.debian.org/debian unstable main\n`);
  const settings = [
    `Dir::Etc::SourceList=${work}/sources.list`,
    "Dir::Etc::SourceParts=/dev/null",
    `Dir::State::Lists=${work}/lists`,
    `Dir::Cache=${work}`,
    "APT::Sandbox::User=root",
    "Acquire::Retries=3",
  ].flatMap((setting) => ["-o", setting]);
  const run = (program: string, ...args: string[]): Promise<unknown> =>
    promisify(execFile)(program, args, { cwd: work });

  await run("apt-get", "-qq", ...settings, "update");
  await run("apt-get", "-qq", ...settings, "download", ...packages.map((name) => `${name}/unstable`));
  const archives = readdirSync(work).filter((name) => name.endsWith(".deb"));
  await Promise.all(archives.map((archive) => run("dpkg-deb", "--extract", archive, "root")));
  for (const program of programs) copyFileSync(join(work, "root", program), join(work, "bin", basename(program)));
  // Unstable's programs may come to need a newer C library than this system has.
  await run(join(work, "bin/dockerd"), "--version");
  // The folder appears in one step, so an interrupted download is not taken for a whole one.
  renameSync(join(work, "bin"), currentDocker);
  rmSync(work, { recursive: true });
}
