import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { Extension } from "./convert/extension.ts";
import { buildsOf, ComposeError, loadProject, modelAsYaml, shownModel, toStackSpec } from "./index.ts";
import { ComposeFile } from "./schema/file.ts";
import { keysOf, withoutKey } from "./testing/keys.ts";

const cwd = fileURLToPath(new URL("testing/every-key", import.meta.url));
const everyKey = parse(readFileSync(`${cwd}/compose.yaml`, "utf8"));
const unsupported = parse(readFileSync(`${cwd}/unsupported.yaml`, "utf8"));

const manual = readFileSync(new URL("../../../docs/compose.md", import.meta.url), "utf8");
const documented = [...manual.matchAll(/^\|(.*?)\|(.*?)\| *(honoured|accepted|warning|error) *\|/gm)].flatMap(
  ([, under, keys, status]) => {
    const prefix = under.includes("`") ? `${under.trim().slice(1, -1)}.` : "";
    return [...keys.matchAll(/`(.+?)`/g)].map(([, key]) => ({ key: prefix + key, status }));
  },
);
const keysWith = (...statuses) => documented.filter(({ status }) => statuses.includes(status)).map(({ key }) => key);
const notHonoured = keysWith("warning", "error");

const project = (text) =>
  loadProject({ cwd, env: { TOKEN: "t$" }, name: "shop", files: ["-"], stdin: Buffer.from(text) });

function outcome(file) {
  try {
    const loaded = project(typeof file === "string" ? file : JSON.stringify(file));
    return {
      spec: toStackSpec(loaded),
      builds: buildsOf(loaded).map(({ localName: _onTheClient, ...build }) => build),
      warning: loaded.report.warnings.join("\n"),
    };
  } catch (error) {
    if (!(error instanceof ComposeError)) throw error;
    return { error: error.message };
  }
}

describe("the manual's table of keys", () => {
  const whole = outcome(everyKey);

  test("lists each key once", () => {
    const isWhole = (key) => notHonoured.includes(key) || key.endsWith(".external");
    const known = [
      ...keysOf(ComposeFile, isWhole),
      ...keysOf(Extension, isWhole, ["services", "*", "x-baton"]),
      "x-baton",
    ];
    expect(documented.map(({ key }) => key).toSorted()).toEqual(known.toSorted());
  });

  test("the honoured and accepted keys deploy together with no message", () => {
    expect(whole).toEqual({ spec: expect.any(Object), builds: expect.any(Array), warning: "" });
  });

  test.each(keysWith("honoured"))("%s changes what runs", (key) => {
    expect(outcome(withoutKey(everyKey, key))).not.toEqual(whole);
  });

  test.each(keysWith("accepted"))("%s changes nothing", (key) => {
    expect(withoutKey(everyKey, key)).not.toEqual(everyKey);
    expect(outcome(withoutKey(everyKey, key))).toEqual(whole);
  });

  test.each(documented.filter(({ key }) => notHonoured.includes(key)))("$key draws its $status", ({ key, status }) => {
    const alone = notHonoured.filter((other) => other !== key).reduce(withoutKey, unsupported);
    expect(outcome(alone)[status]).toMatch(new RegExp(`^stdin:1: \\S*${key.split(".").at(-1)}: `));
  });
});

describe("a file with every key", () => {
  const reversed = (value) => {
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map(reversed);
    return Object.fromEntries(
      Object.entries(value)
        .toReversed()
        .map(([key, item]) => [key, reversed(item)]),
    );
  };

  test("gives the same text with its keys reordered", () => {
    expect(JSON.stringify(outcome(reversed(everyKey)))).toBe(JSON.stringify(outcome(everyKey)));
  });

  test("gives the same spec once printed, as YAML or as JSON", () => {
    const { model } = project(JSON.stringify(everyKey));
    const { spec } = outcome(everyKey);
    expect(outcome(modelAsYaml(model))).toHaveProperty("spec", spec);
    expect(outcome(shownModel(model))).toHaveProperty("spec", spec);
  });

  test("is printed though it cannot be deployed", () => {
    expect(modelAsYaml(project(JSON.stringify(unsupported)).model)).toContain("volumes_from");
  });
});
