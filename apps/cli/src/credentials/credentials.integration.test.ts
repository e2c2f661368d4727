import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { localEngine, scratchFolder, sealed, startBaton, succeeds, until } from "@baton/infra/bed";
import { expect, test } from "vitest";
import { login, startPrivateRegistry, startSshd } from "../../../../packages/engine/src/testing/servers.ts";
import { shellImage } from "../../../../packages/engine/src/testing/shell-image.ts";

test.runIf(sealed)("a private image with a secret runs on a node that was added over ssh", async () => {
  const [local, sshd, registry] = [await localEngine(), await startSshd(), await startPrivateRegistry()];
  const built = await shellImage(local);
  const image = await registry.push(local, built, "private:1", login);
  await local.docker.getImage(built).remove();
  const folder = scratchFolder();
  const baton = await startBaton({ HOME: folder, DOCKER_CONFIG: folder, PASSWORD: "hunter2" }, ["--no-local-node"]);

  const add = [
    "node",
    "add",
    "far",
    `ssh://root@127.0.0.1:${sshd.port}${local.socketPath}`,
    "--ssh-key",
    sshd.userKey.path,
  ];
  const accept = ["--ssh-host-key", sshd.hostKey.fingerprint];
  expect(await baton.cli(...add)).toMatchObject({ code: 1, stderr: expect.stringContaining(accept.join(" ")) });
  await succeeds(baton.cli(...add, ...accept));

  const stack = JSON.stringify({
    services: {
      check: {
        image,
        command: ["sh", "-c", "echo length $$(stat -c %s /run/secrets/password)"],
        read_only: true,
        secrets: ["password"],
        deploy: { mode: "replicated-job" },
      },
    },
    secrets: { password: { environment: "PASSWORD" } },
  });
  const advice = expect.stringContaining(`docker login ${registry.address}`);
  expect(await baton.deploy("shop", stack)).toMatchObject({ code: 1, stderr: advice });

  const auths = { [registry.address]: { auth: btoa(`${login.username}:${login.password}`) } };
  writeFileSync(join(folder, "config.json"), JSON.stringify({ auths }));
  expect(await succeeds(baton.deploy("shop", stack))).toContain("length 7");
  expect(await succeeds(baton.cli("registry", "login", "shop"))).toContain(registry.address);
  await succeeds(baton.cli("rm", "shop"));
  expect(await local.docker.listContainers({ all: true })).toEqual([]);
  await until("the secret's volume to go", async () => !(await local.docker.listVolumes()).Volumes?.length);
  for (const secret of ["hunter2", login.password, "PRIVATE KEY"]) expect(baton.daemon.output()).not.toContain(secret);
});
