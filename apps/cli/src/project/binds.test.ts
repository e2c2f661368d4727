import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Destination } from "@baton/api/client";
import { readTar, Spool } from "@baton/engine/archive";
import { createGunzip } from "node:zlib";
import { Readable } from "node:stream";
import { expect, test, vi } from "vitest";
import { scratchFolder } from "../../../api/src/testing/cluster.ts";
import { readStack } from "../stack-files.ts";
import { planBinds } from "./binds.ts";
import type { Cargo } from "./cargo.ts";

// The tests may run as root, who can read every folder.
vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  const readdirSync = (path, options) => {
    if (String(path).endsWith("/locked")) throw Object.assign(new Error("denied"), { code: "EACCES", path });
    return fs.readdirSync(path, options);
  };
  return { ...fs, readdirSync };
});

function project(files: Record<string, string>) {
  const folder = scratchFolder();
  const at = (path: string) => join(folder, path);
  const write = (path: string, text: string) => (
    mkdirSync(dirname(at(path)), { recursive: true }),
    writeFileSync(at(path), text)
  );
  for (const entry of Object.entries(files)) write(...entry);
  /** `volumes` by service. */
  async function plan(volumes: Record<string, string[]>, known: Partial<Destination> = {}, localNode?: string) {
    const services = Object.fromEntries(
      Object.entries(volumes).map(([name, list]) => [name, { image: "app", volumes: list }]),
    );
    write("compose.yaml", JSON.stringify({ services }));
    const stackFiles = await readStack("shop", { composeFile: [at("compose.yaml")] }, {});
    const destination = { platforms: [], images: [], binds: [], files: [], filled: [], ...known };
    const result = await planBinds({ stack: "shop", files: stackFiles, destination, localNode });
    return { ...result, web: result.spec.services.web, mounts: result.spec.services.web.template.mounts as any[] };
  }
  return { folder, at, write, plan };
}

async function namesIn({ cargo }: { cargo: Cargo }) {
  const spool = new Spool();
  const { layers } = await cargo.export(0, [], spool);
  const names: string[] = [];
  for await (const { header } of readTar(Readable.from(layers[0].read!()).pipe(createGunzip())))
    names.push(header.name.slice("content/".length));
  await spool.close();
  return names.slice(1);
}

test("content changes with a file's bytes or mode, and not with its time or the checkout's place", async () => {
  const [a, b] = [project({ "site/index": "1" }), project({ "site/index": "1" })];
  const pinOf = async ({ plan }) => (await plan({ web: ["./site:/srv:ro"] })).mounts[0].project.pin;
  utimesSync(b.at("site/index"), 1, 1);
  const first = await pinOf(a);
  expect(await pinOf(b)).toBe(first);
  chmodSync(a.at("site/index"), 0o700);
  b.write("site/index", "2");
  expect(new Set([first, await pinOf(a), await pinOf(b)]).size).toBe(3);
});

test.each([true, false])(
  "one writer makes it data, without what git ignores (in a repository: %s)",
  async (isRepository) => {
    const { folder, plan } = project({
      ".gitignore": "*.log\ncache/\n",
      "up/a": "",
      "up/a.log": "",
      "up/cache/b": "",
      "built/c.log": "",
    });
    if (isRepository) execFileSync("git", ["init", "-q", folder]);
    const { mounts, cargoes, spec } = await plan({
      web: ["./built:/built:ro", "./up:/up:ro"],
      worker: ["./up:/data", "./up/cache:/cache"],
    });
    const source = expect.stringMatching(/^shop_up-folder\.[0-9a-f]{10}$/);
    expect(mounts).toMatchObject([{ type: "bind" }, { type: "volume", source, readOnly: true }]);
    expect(spec.services.worker.template.mounts).toMatchObject([
      { source, subpath: "cache" },
      { source, readOnly: false },
    ]);
    expect(await Promise.all(cargoes.map(namesIn))).toEqual([["c.log"], ["a", "cache"]]);
  },
);

test("data that cannot be read starts empty if git ignores it, and is refused if not", async () => {
  const { write, plan } = project({ "locked/a": "" });
  const volumes = { web: ["./locked:/db"] };
  await expect(plan(volumes)).rejects.toThrow("cannot be read (permission denied)");
  for (const pattern of ["locked/", "locked/*"]) {
    write(".gitignore", pattern);
    expect(await namesIn((await plan(volumes)).cargoes[0])).toEqual([]);
  }
});

test("data behind a link is filled from where that leads, unless git ignores the link", async () => {
  const { at, write, plan } = project({ ".gitignore": "*.log", "real/up/a": "", "real/up/a.log": "" });
  symlinkSync("real", at("link"));
  const shipped = async (source: string) => namesIn((await plan({ web: [`${source}:/up`] })).cargoes[0]);
  expect([await shipped("./link"), await shipped("./link/up")]).toEqual([["up", "up/a"], ["a"]]);
  write(".gitignore", "link");
  expect(await shipped("./link/up")).toEqual([]);
});

test("data that has changed in the project keeps its pin, is not shipped, and names :ro", async () => {
  const { write, plan } = project({ "up/a": "1" });
  const volumes = { web: ["./up:/up"] };
  const { mounts, warnings } = await plan(volumes);
  const known = { files: [{ ...mounts[0].project, volume: mounts[0].source }] };
  expect([warnings, (await plan(volumes, known)).warnings]).toEqual([[], []]);
  write("up/a", "2");
  expect(await plan(volumes, known)).toMatchObject({ mounts, cargoes: [], warnings: [expect.stringContaining(":ro")] });
  // It is still in its volume for a command that runs on the node.
  expect((await plan(volumes, known, "n1")).mounts).toEqual(mounts);
});

test("on the only node paths stay live, and with a second node only the written ones do", async () => {
  const { at, plan } = project({ "site/a": "", "up/a": "" });
  const volumes = { web: ["./site:/site:ro", "./up:/up"] };
  const live = await plan(volumes, {}, "n1");
  expect(live).toMatchObject({
    cargoes: [],
    warnings: [],
    web: { livePaths: { node: "n1", sources: [at("site"), at("up")] } },
  });
  const binds = live.mounts.map(({ source, target, readOnly }) => ({
    service: "web",
    source,
    target,
    isWritten: !readOnly,
    liveOn: "n1",
  }));
  expect((await plan(volumes, { binds }, "n1")).spec).toEqual(live.spec);
  const later = await plan(volumes, { binds });
  expect(later.mounts).toMatchObject([{ source: "./site" }, { source: at("up") }]);
});

test("a path that an earlier Baton deployed is kept as it is, and its data also from another checkout", async () => {
  const { at, plan } = project({ "site/a": "" });
  const binds = [
    { service: "web", source: at("site"), target: "/site", isWritten: false },
    { service: "web", source: "/home/ann/shop/up", target: "/up", isWritten: true },
  ];
  const { mounts, cargoes, web } = await plan({ web: ["./site:/site:ro", "./up:/up"] }, { binds });
  expect([mounts.map(({ source }) => source), cargoes, web.livePaths]).toEqual([
    [at("site"), "/home/ann/shop/up"],
    [],
    undefined,
  ]);
});

test("a missing file, a link that leaves its folder and too many bytes are refused", async () => {
  const { at, plan } = project({ "a/x": "", "b/large": "" });
  symlinkSync("../b", at("a/link"));
  truncateSync(at("b/large"), 2 ** 30 + 1);
  for (const [source, message] of [
    ["./absent", "does not exist"],
    ["./a", "link is a link that leaves the folder"],
    ["./b", "limit of 1 GiB"],
  ])
    await expect(plan({ web: [`${source}:/x:ro`] })).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringContaining(message),
    });
});
