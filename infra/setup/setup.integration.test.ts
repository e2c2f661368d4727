// The tests are the steps of one story, and run in order.
import { createHash, randomBytes } from "node:crypto";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import {
  appImage,
  appService,
  Baton,
  batonProgram,
  listed,
  logFolder,
  request,
  scratchFolder,
  sealed,
  type Server,
  startServer,
  succeeds,
  Traffic,
  until,
} from "@baton/infra/bed";
import { beforeAll, describe, expect, test } from "vitest";
import { clientNode } from "../../apps/cli/src/setup/node-runtime.ts";
import { pathWithSshConfig, sshKeyPair } from "../../packages/engine/src/testing/servers.ts";
import { relay } from "../integration/stacks/testing/relay.ts";

const PORT = 8080;
const PASSWORD = "it's a $ecret";

describe.runIf(sealed)("baton setup, on servers with systemd and sshd", () => {
  let first: Server, second: Server, baton: Baton, bystander: string;
  const callThrough = (server: Server) => ({ host: server.address, path: "/call/back" });
  const running = async ({ docker }: Server) => (await docker.listContainers()).map(({ Id }) => Id).toSorted();
  const withInput = (input: string | Buffer, ...args: string[]) => {
    const command = baton.cli(...args);
    command.child.stdin!.end(input);
    return command;
  };

  beforeAll(async () => {
    const [userKey, hostKey] = [await sshKeyPair(), await sshKeyPair()];
    const sshd = (...settings: string[]) => `
      (umask 077; echo '${hostKey.privateKey}' >/etc/ssh/key)
      echo '${userKey.publicKey}' >/etc/ssh/users
      printf '%s\\n' 'HostKey /etc/ssh/key' 'AuthorizedKeysFile /etc/ssh/users' 'UsePAM yes' ${settings.map((line) => `'${line}'`).join(" ")} >/etc/ssh/sshd_config`;
    // Where this machine's Node cannot be copied, setup would download one, so the server keeps its own.
    const withoutNode = clientNode().isSelfContained ? "rm -f /usr/bin/node /usr/local/bin/node" : "";
    const sudoer = `
      useradd --create-home --groups sudo --shell /bin/bash ann
      echo "ann:${PASSWORD.replace("$", "\\$")}" | chpasswd
      echo '%sudo ALL=(ALL) ALL' >/etc/sudoers`;
    first = await startServer("first", sshd());
    second = await startServer("second", [sshd("DisableForwarding yes"), sudoer, withoutNode].join("\n"));
    const config = [`IdentityFile ${userKey.path}`, "Host shop", `HostName ${first.address}`, "User root"];
    const PATH = pathWithSshConfig(config, [`* ${hostKey.publicKey}`]);
    baton = new Baton(await batonProgram(), { PATH, HOME: scratchFolder("home") });

    const container = await first.docker.createContainer({ Image: await appImage(first), Cmd: ["sleep", "9999"] });
    await container.start();
    bystander = container.id;
  });

  test("an interrupted setup is finished by the next, beside the host's own containers", async () => {
    const interrupted = baton.cli("setup", "shop", "--name", "production");
    await until("the upload to begin", () => first.shell("ls -d /opt/baton/.upload.* || ls /opt/baton/builds/*"));
    interrupted.child.kill("SIGKILL");
    expect((await interrupted).stdout).toMatch(/with 1 running container\. Setup will:\n.*Upload Baton.*\[1\//s);

    expect(await succeeds(baton.cli("setup", "shop", "--name", "production"))).toMatch(/^ok +Docker +The node first/m);

    expect(await listed(baton, "context", "ls")).toContainEqual({
      name: "production",
      url: "ssh://shop",
      current: true,
    });
    expect(await running(first)).toEqual([bystander]);
    expect((await request(7700, { host: first.address })).failure).toBe("ECONNREFUSED");
  });

  test("a deploy with a large project file, logs and exec go over ssh", async () => {
    const back = appService({ VERSION: "v1" }, { volumes: ["./large.bin:/large.bin:ro"] });
    const file = baton.file({ front: relay("v1", { port: PORT }), back });
    const large = randomBytes(20_000_000);
    writeFileSync(join(dirname(file), "large.bin"), large);
    await succeeds(baton.cli("deploy", "-c", file, "shop"));
    const digest = 'crypto.createHash("sha256").update(fs.readFileSync("/large.bin")).digest("hex")';
    expect(await succeeds(baton.cli("exec", "shop_back", "node", "-p", digest))).toContain(
      createHash("sha256").update(large).digest("hex"),
    );
    expect(await request(PORT, callThrough(first))).toMatchObject({ failure: undefined, version: "v1" });

    const logs = baton.cli("logs", "--follow", "shop_back");
    let printed = "";
    logs.child.stdout!.on("data", (chunk) => (printed += chunk));
    await until("a log line", () => printed.includes("v1 is listening"));
    logs.child.kill();

    const text = randomBytes(400_000).toString("hex");
    expect((await succeeds(withInput(text, "exec", "-i", "shop_back", "cat"))) === text).toBe(true);
  });

  test("run again, it upgrades with no failed request and no restarted container", async () => {
    const newer = join(logFolder(), "newer");
    cpSync(dirname(await batonProgram()), newer, { recursive: true });
    const program = join(newer, "baton.js");
    const marker = 'if (process.argv[2] === "serve") console.log("new version:", process.argv[3]);';
    writeFileSync(program, readFileSync(program, "utf8").replace("\n", `\n${marker}\n`));
    const before = await running(first);
    const traffic = new Traffic(PORT, { ...callThrough(first), method: "GET", clients: 3 });

    await succeeds(new Baton(program, baton.env).cli("setup", "shop"));

    await until("each role's new version", async () => {
      const journal = await first.shell("journalctl --unit baton --output cat");
      return ["api", "worker", "edge"].every((role) => journal.includes(`new version: ${role}`));
    });
    expect(await traffic.stop()).toEqual([]);
    expect(await running(first)).toEqual(before);
  });

  test("a host joins through sudo with a password, with no failed request, and its edge serves too", async () => {
    const join = ["setup", `ann@${second.address}`, "--join", "--address", second.address];
    expect(await withInput("wrong\n", ...join)).toMatchObject({ code: 1, stderr: expect.stringContaining("sudo on") });
    const traffic = new Traffic(PORT, { ...callThrough(first), method: "GET", clients: 2 });

    const output = await succeeds(withInput(`${PASSWORD}\n`, ...join));

    expect(output).toMatch(/^ok +Docker +The node second/m);
    await until("the second edge", async () => (await request(PORT, callThrough(second))).version === "v1");
    expect(await traffic.stop()).toEqual([]);
    expect(await second.shell("stat -c %a /etc/baton/baton.env; journalctl | grep -c redis://: || true")).toBe(
      "600\n0\n",
    );
  });

  test("after a reboot the stack serves again, on both hosts", async () => {
    await first.shell("echo DisableForwarding yes >>/etc/ssh/sshd_config");
    await first.reboot();

    for (const server of [first, second]) {
      await until(
        `the stack on ${server.name}`,
        async () => (await request(PORT, callThrough(server))).version === "v1",
      );
    }
    // With no saved context, root reads the server's own token. This sshd now forwards nothing.
    const stranger = new Baton(await batonProgram(), { ...baton.env, HOME: scratchFolder(), BATON_URL: "ssh://shop" });
    expect(await listed(stranger, "node", "ls")).toMatchObject([{ name: "first" }, { name: "second" }]);
    expect(await succeeds(withInput("echo", "exec", "-i", "shop_back", "cat"))).toBe("echo");
  });
});
