// Stand-ins for the images that the shop example takes from Docker Hub, made from Debian's packages.
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { programPath, repository, scratchFolder, uniqueName } from "@baton/infra/bed";
import type Docker from "dockerode";
import { importImage } from "../../../images/local-image.ts";

const onPath = (...names: string[]) => Object.fromEntries(names.map((name) => [`/bin/${name}`, programPath(name)]));

function accounts() {
  const folder = scratchFolder("etc");
  const users = Object.entries({ root: 0, postgres: 999, nobody: 65_534 });
  writeFileSync(join(folder, "passwd"), users.map(([name, id]) => `${name}:x:${id}:${id}::/:/bin/sh\n`).join(""));
  writeFileSync(join(folder, "group"), "root:x:0:\npostgres:x:999:\nnogroup:x:65534:\n");
  return { "/etc/passwd": join(folder, "passwd"), "/etc/group": join(folder, "group") };
}

export async function nginxImage(docker: Docker) {
  const name = uniqueName("nginx");
  await importImage(docker, name, {
    programs: onPath("nginx"),
    files: { ...accounts(), "/var/lib/nginx": scratchFolder(), "/var/log/nginx": scratchFolder() },
    instructions: ['CMD ["nginx", "-g", "daemon off;"]'],
  });
  return name;
}

export async function postgresImage(docker: Docker) {
  const name = uniqueName("postgres");
  const versions = readdirSync("/usr/lib/postgresql");
  const version = versions.findLast((each) => existsSync(`/usr/lib/postgresql/${each}/bin/initdb`));
  const [home, share] = [`/usr/lib/postgresql/${version}`, `/usr/share/postgresql/${version}`];
  const own = ["bin/postgres", "bin/initdb", "bin/pg_isready", "bin/psql", "lib/plpgsql.so", "lib/dict_snowball.so"];
  await importImage(docker, name, {
    programs: {
      ...onPath("sh", "chown", "chmod", "setpriv"),
      ...Object.fromEntries(own.map((path) => [`${home}/${path}`, `${home}/${path}`])),
    },
    files: {
      ...accounts(),
      [share]: share,
      "/entrypoint.sh": fileURLToPath(new URL("postgres-entrypoint.sh", import.meta.url)),
    },
    instructions: [
      `ENV PATH=/bin:${home}/bin PGDATA=/var/lib/postgresql/data`,
      "VOLUME /var/lib/postgresql/data",
      'CMD ["sh", "/entrypoint.sh"]',
    ],
  });
  return name;
}

export async function redisImage(docker: Docker) {
  const name = uniqueName("redis");
  await importImage(docker, name, {
    programs: onPath("sh", "redis-server", "redis-cli"),
    instructions: ['CMD ["redis-server", "--protected-mode", "no", "--save", ""]'],
  });
  return name;
}

/** Its `npm` does nothing, since no registry can be reached. `installDependencies` stands in for it. */
export async function nodeImage(docker: Docker) {
  const name = uniqueName("node");
  await importImage(docker, name, {
    programs: { "/bin/node": process.execPath, "/bin/npm": programPath("true") },
    instructions: ['CMD ["node"]'],
  });
  return name;
}

/** Does what `npm install` would, from the repository's own node_modules. */
export function installDependencies(app: string, manifest = join(app, "package.json")) {
  for (const name of Object.keys(JSON.parse(readFileSync(manifest, "utf8")).dependencies ?? {})) {
    const installed = join(app, "node_modules", name);
    if (existsSync(installed)) continue;
    cpSync(join(repository, "node_modules", name), installed, { recursive: true });
    installDependencies(app, join(installed, "package.json"));
  }
}
