import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const pages = ["README.md", ...readdirSync("docs").flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []))];

const links = pages.flatMap((page) =>
  [...readFileSync(page, "utf8").matchAll(/\[([^\]]*)\]\((?!\w+:|#)([^)#\s]+)[^)]*\)/g)].map(([, text, path]) => ({
    page,
    text,
    file: join(dirname(page), path),
  })),
);

test("every relative link in the README and the docs leads to a file", () => {
  expect(links).not.toEqual([]);
  expect(links.filter(({ file }) => !existsSync(file))).toEqual([]);
});

test("a link that names a function or a class leads to the file that defines it", () => {
  const named = links.filter(({ text, file }) => /^`\w+`$/.test(text) && file.endsWith(".ts"));
  const isDefined = ({ text, file }) =>
    new RegExp(`(function|const|class) ${text.slice(1, -1)}\\b`).test(readFileSync(file, "utf8"));
  expect(named).not.toEqual([]);
  expect(named.filter((link) => !isDefined(link))).toEqual([]);
});
