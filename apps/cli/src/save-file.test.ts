import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { saveFile } from "./save-file.ts";

async function* cutOff() {
  yield Buffer.from("half");
  throw new Error("cut off");
}

test.each(["monday", "latest"])("an earlier backup, named as %s, is replaced only by a whole one", async (name) => {
  const folder = mkdtempSync(join(tmpdir(), "save-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const [file, link] = [join(folder, "monday"), join(folder, "latest")];
  writeFileSync(file, "earlier");
  symlinkSync("monday", link);

  await expect(saveFile(join(folder, name), cutOff())).rejects.toThrow("cut off");
  expect([readFileSync(file, "utf8"), readdirSync(folder)]).toEqual(["earlier", ["latest", "monday"]]);
  await saveFile(join(folder, name), Buffer.from("whole"));

  expect([readFileSync(file, "utf8"), readlinkSync(link)]).toEqual(["whole", "monday"]);
});
