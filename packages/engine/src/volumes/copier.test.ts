import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { gunzipSync, gzipSync } from "node:zlib";
import type { CopierReport } from "@baton/core";
import { describe, expect, onTestFinished, test } from "vitest";
import { type TarEntry, writeTar } from "../images/archive.ts";
import { jsonLines } from "../streams.ts";
import { describeTree, fillWithOddities, inFolder } from "../testing/trees.ts";

const python = "/usr/bin/python3";
const copier = ["-I", "-X", "utf8", fileURLToPath(new URL("copier.py", import.meta.url))];
const run = (args: string[], input?: Buffer | string) => spawnSync(python, [...copier, ...args], { input });

function folders() {
  const root = mkdtempSync(join(tmpdir(), "copier-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const [from, to] = [join(root, "from/0"), join(root, "to/0")] as const;
  for (const folder of [from, to]) mkdirSync(folder, { recursive: true });
  return { root, from, to };
}

/** Returns a function that makes one pass, and gives the number of bytes that it sent. */
function connect(root: string) {
  const sender = spawn(python, [...copier, "send", join(root, "from")], { stdio: ["pipe", "pipe", "inherit"] });
  const receiver = spawn(python, [...copier, "receive", join(root, "to")], {
    stdio: [sender.stdout, "pipe", "inherit"],
  });
  onTestFinished(() => void sender.stdin.end());
  const reports = jsonLines<CopierReport>(receiver.stdout);
  let total = 0;
  return async () => {
    sender.stdin.write("pass\n");
    let report: CopierReport;
    do report = (await reports.next()).value;
    while (!report.isWhole);
    return -total + (total = report.bytes);
  };
}

describe.runIf(process.platform === "linux")("the copier", () => {
  test("keeps all that a file system holds, and follows each kind of change", async () => {
    const { root, from, to } = folders();
    fillWithOddities(from);
    inFolder(from, `${python} -c 'import os; os.setxattr("odd/hard", "user.note", b"kept")'`);
    inFolder(to, "mkdir left && touch left/by-an-earlier-attempt");
    const pass = connect(root);

    for (const change of [
      ":",
      "ln hard a-first-link; rm deep/er/file; echo more >>hard",
      "cp -p hard copy; mv copy hard",
      "mkdir b new; ln hard b/link",
      "ln hard new/link; rm -r b; mv new b; echo again >>hard",
      "mv deep moved; ln -s moved deep; rm relative; mkdir relative; echo x >relative/x",
      "rm deep; rm -r relative; mkdir deep; echo y >relative; ln -sfn /elsewhere absolute",
      "head -c 3000000 /dev/urandom | dd of=sparse bs=1M seek=19 iflag=fullblock conv=notrunc status=none",
      "fallocate --punch-hole -o 19M -l 1500K sparse; chmod 600 setuid",
      "truncate -s 21000000 sparse; truncate -s 70M sparse; : >hard",
    ]) {
      inFolder(join(from, "odd"), change);
      await pass();
      expect(describeTree(to), change).toEqual(describeTree(from));
    }
    expect(describeTree(to)).toContain("./odd/sparse is sparse");
    expect(inFolder(to, `${python} -c 'import os; print(os.getxattr("odd/a-first-link", "user.note"))'`)).toBe(
      "b'kept'\n",
    );
  }, 60_000);

  test("sends only the changed blocks of a file, also if its size and time are as before, or it is written through a map", async () => {
    const { root, from, to } = folders();
    inFolder(from, "head -c 8M /dev/urandom >table; head -c 1M /dev/urandom >mapped");
    const script = `import mmap, os, sys
pages = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
for line in sys.stdin: pages[:5] = line.encode(); print(1, flush=True)`;
    const writer = spawn(python, ["-c", script], { cwd: from });
    onTestFinished(() => void writer.stdin.end());
    const written = jsonLines(writer.stdout);
    const writeToMap = (text: string) => writer.stdin.write(`${text}\n`) && written.next();
    await writeToMap("once");
    // From this age on, the copier reads a file again only if its times have changed.
    await sleep(1200);
    const pass = connect(root);
    expect(await pass()).toBe(9 * 2 ** 20);

    await writeToMap("more");
    inFolder(
      from,
      "touch -r table ../../time; echo row | dd of=table bs=8K seek=500 conv=notrunc status=none; touch -r ../../time table",
    );

    expect(await pass()).toBe(2 * 32_768);
    expect(describeTree(to)).toEqual(describeTree(from));
    expect(await pass()).toBe(0);
  }, 60_000);

  test("ends while it waits for its next pass, if its receiver has failed", async () => {
    const { root } = folders();
    const pipeline = `"$@" | { read -r root && read -r end; }`;
    const shell = spawn("bash", ["-c", pipeline, "", python, ...copier, "send", join(root, "from")]);
    onTestFinished(() => void shell.stdin.end());

    shell.stdin.write("pass\n");

    expect(await once(shell, "exit")).toEqual([0, null]);
  }, 60_000);

  test("unpacks what it has packed, and swaps that in only once", () => {
    const { from, to } = folders();
    fillWithOddities(from);
    const { stdout: backup, stderr } = run(["pack", from]);
    expect(String(stderr)).toBe(`copier wrote ${backup.length}\n`);
    const tree = describeTree(from);
    inFolder(from, "rm -r odd; touch later");

    const { folder } = JSON.parse(String(run(["unpack", to, from], backup).stdout));
    expect(run(["swap", to, from, folder], "").status).toBe(1);
    expect(readdirSync(from)).toEqual(["later"]);
    for (let i = 0; i < 2; i++) expect(run(["swap", to, from, folder], "go\n").status).toBe(0);

    expect(describeTree(from)).toEqual(tree);
    expect(readdirSync(to)).toEqual(["later"]);
    expect(JSON.parse(String(run(["inspect", from], "").stdout))).toMatchObject({ folder, isEmpty: false });
  }, 60_000);

  const file = (name: string): TarEntry => ({ header: { name, size: 4 }, content: [Buffer.from("text")] });
  const archiveOf = async (...entries: TarEntry[]) =>
    gzipSync(
      await buffer(
        writeTar(
          (async function* () {
            yield* entries;
          })(),
        ),
      ),
    );

  test.each<[string, (whole: Buffer) => Buffer, string]>([
    ["is empty", () => Buffer.of(), "is cut short"],
    ["lacks its last byte", (whole) => whole.subarray(0, -1), "is cut short"],
    [
      "was cut between two files, and then compressed",
      (whole) => gzipSync(gunzipSync(whole).subarray(0, 1024)),
      "is cut short",
    ],
    [
      "has a wrong checksum",
      (whole) => whole.map((byte, i) => (i === whole.length - 6 ? ~byte : byte)) as Buffer,
      "is damaged",
    ],
    ["is not compressed", (whole) => gunzipSync(whole), "is not a .tar.gz"],
    ["is no archive", () => gzipSync("text".repeat(1000)), "cannot be unpacked"],
  ])("refuses a backup that %s", async (_what, spoil, message) => {
    const { from, to } = folders();

    const { status, stderr } = run(["unpack", to, from], spoil(await archiveOf(file("a"), file("b"))));

    expect([status, String(stderr)]).toEqual([1, expect.stringContaining(message)]);
  });

  test("writes nothing outside the volume, whatever names and links a backup has", async () => {
    const { root, from, to } = folders();
    inFolder(root, "echo mine >to/other");
    const link = (type: "symlink" | "link", name: string, linkname: string): TarEntry => ({
      header: { type, name, linkname },
    });

    for (const entries of [
      [file("../out")],
      [link("symlink", "up", ".."), file("up/out")],
      [link("symlink", "root", join(root, "to")), file("root/out")],
      [link("link", "hard", "../other")],
    ])
      expect(run(["unpack", to, from], await archiveOf(...entries)).status, entries[0]!.header.name).toBe(1);
    expect(run(["unpack", to, from], await archiveOf(file(join(root, "to/out")))).status).toBe(0);

    expect(existsSync(join(root, "to/out"))).toBe(false);
    expect(statSync(join(root, "to/other")).nlink).toBe(1);
  }, 60_000);
});
